# A block of lines to the documents in it.

from libc.string cimport memchr, memcmp, memcpy, memset

from core.buffers cimport Buffer
from core.text cimport Text, add_span, part
from core.types cimport u8, u64
from simd.simd cimport load64
from train.json_lines cimport NO_FAULT, NOT_UTF8, Fault, read_field


cdef struct Lines:
    # The field of JSON Lines; no data for plain text.
    Text field
    bint keeps_endings
    # A Span for each document.
    Buffer spans
    size_t documents
    size_t count
    size_t bad
    size_t first_bad
    Fault first_fault


cdef inline bint breaks_utf8(const u8* run) noexcept nogil:
    """Checks 64 bytes, each against the three before it. Without branches, so that the compiler vectorizes it."""
    cdef u8 wrong = 0, byte, last
    cdef Py_ssize_t at
    for at in range(64):
        byte, last = run[at], run[at - 1]
        wrong |= ((last >= 0xC0) | (run[at - 2] >= 0xE0) | (run[at - 3] >= 0xF0)) ^ (byte & 0xC0 == 0x80)
        wrong |= (byte >= 0xF5) | (byte & 0xFE == 0xC0)
        wrong |= (last == 0xE0) & (byte < 0xA0) | (last == 0xED) & (byte >= 0xA0)
        wrong |= (last == 0xF0) & (byte < 0x90) | (last == 0xF4) & (byte >= 0x90)
    return wrong


cdef inline bint is_utf8(Text text) noexcept nogil:
    cdef u8 padded[3 + 64]
    cdef size_t at = 0, index, before
    cdef u64 bits
    while at <= text.size:
        if at == 0 or at + 64 > text.size:
            before = 3 if at else 0
            memset(padded, 0, sizeof(padded))
            memcpy(&padded[3 - before], text.data + at - before, before + min(text.size - at, <size_t>64))
            if breaks_utf8(&padded[3]):
                return False
        else:
            bits = 0
            for index in range(9):
                bits |= load64(text.data + at - 8 + 8 * index)
            if bits & 0x8080808080808080ULL and breaks_utf8(text.data + at):
                return False
        at += 64
    return True


cdef inline bint is_blank(Text line) noexcept nogil:
    cdef size_t at
    for at in range(line.size):
        if line.data[at] not in b" \t\r":
            return False
    return True


cdef inline Fault to_document(const Lines* lines, Text* line, bint has_ending) noexcept nogil:
    if lines.field.data != NULL:
        return read_field(line, lines.field)
    if has_ending:
        line.size -= line.data[line.size - 1] == c"\r"
        (<u8*>line.data)[line.size] = c"\n"
        line.size += lines.keeps_endings
    return NO_FAULT


cdef inline int read_lines(Lines* lines, u8* data, size_t size) except -1 nogil:
    """Rewrites the block, which must be followed by SLACK bytes."""
    cdef bint is_sound = is_utf8(Text(data, size, NULL))
    cdef size_t at = 0
    cdef Text line
    cdef Fault fault
    data[size] = c"\n"
    while at < size:
        line = Text(data + at, <u8*>memchr(data + at, c"\n", size + 1 - at) - data - at, NULL)
        at += line.size + 1
        lines.count += 1
        # Files that were joined have a byte-order mark wherever one began.
        if line.data[0] == 0xEF and memcmp(line.data, b"\xef\xbb\xbf", 3) == 0:
            line = part(line, 3, line.size)
        if is_blank(line):
            continue
        fault = to_document(lines, &line, at <= size) if is_sound or is_utf8(line) else NOT_UTF8
        if fault == NO_FAULT:
            add_span(&lines.spans, lines.documents, line.data - data, line.data - data + line.size)
            lines.documents += 1
            continue
        if lines.bad == 0:
            lines.first_bad, lines.first_fault = lines.count, fault
        lines.bad += 1
    return 0
