# Finding the pattern of a Replace or a Split.

cdef extern from "<string.h>" nogil:
    void* memmem(const void* text, size_t size, const void* needle, size_t needle_size)

cdef enum PatternKind:
    LITERAL
    CHAR_RUN
    REGEX

cdef enum:
    # The classes of a CHAR_RUN pattern such as \s{2,}|[\n\r\t].
    IN_RUN = 1
    ALONE = 2


cdef struct Filter:
    # Picks out the characters whose class is not 0. `ascii` turns those into 0xFF, and may map the others.
    CharTable classes
    const u8* ascii


cdef struct Pattern:
    PatternKind kind
    Text literal
    Filter filter
    size_t shortest_run
    # Every match starts with two bytes that the filter marks.
    bint starts_in_pairs
    PyObject* regex


cdef struct ScanBuffers:
    Buffer mapped
    Buffer marks
    Buffer matches


cdef struct Scan:
    const u8* data
    size_t size
    CharTable classes
    u64* marks
    size_t block
    u64 left
    # The character last found.
    size_t at
    u8 kind


cdef int start_scan(Scan* scan, const Filter* filter, Text text, ScanBuffers* buffers) except -1 nogil:
    """Also leaves the text, with its ASCII mapped, in `buffers.mapped`."""
    cdef size_t blocks = text.size // 64 + 1
    cdef u64* marks = <u64*>reserve(&buffers.marks, blocks * 8)
    simd.translate(text.data, blocks, filter.ascii, <u8*>reserve(&buffers.mapped, blocks * 64), marks)
    marks[blocks - 1] &= (1ULL << text.size % 64) - 1
    scan[0] = Scan(text.data, text.size, filter.classes, marks, 0, marks[0], 0, 0)
    return 0


cdef inline bint advance(Scan* scan, size_t start) noexcept nogil:
    """Moves to the next character that the filter picks, at `start` or later."""
    while True:
        while scan.left == 0:
            scan.block += 1
            if scan.block * 64 >= scan.size:
                return False
            scan.left = scan.marks[scan.block]
        scan.at = scan.block * 64 + lowest_bit(scan.left)
        scan.left &= scan.left - 1
        scan.kind = char_class(&scan.classes, char_at(scan.data + scan.at))
        if scan.kind and scan.at >= start:
            return True


cdef inline int add_span(Buffer* spans, size_t index, size_t start, size_t end) except -1 nogil:
    (<Span*>reserve(spans, (index + 1) * sizeof(Span)))[index] = Span(start, end)
    return 0


cdef Py_ssize_t find_literal(Text literal, Text text, Buffer* matches) except -1 nogil:
    cdef size_t at = 0, count = 0
    cdef const u8* found
    if literal.size == 0:
        while at < text.size:
            add_span(matches, count, at, at)
            count += 1
            at = char_end(text, at)
        add_span(matches, count, at, at)
        return count + 1
    while True:
        found = <const u8*>memmem(text.data + at, text.size - at, literal.data, literal.size)
        if found == NULL:
            return count
        at = found - text.data + literal.size
        add_span(matches, count, at - literal.size, at)
        count += 1


cdef Py_ssize_t find_runs(const Pattern* pattern, Text text, ScanBuffers* buffers) except -1 nogil:
    cdef Scan scan
    cdef size_t end = 0, count = 0, length, block
    start_scan(&scan, &pattern.filter, text, buffers)
    if pattern.starts_in_pairs:
        for block in range(text.size // 64 + 1):
            scan.marks[block] &= scan.marks[block] >> 1 | 1ULL << 63
        scan.left = scan.marks[0]
    while advance(&scan, end):
        end = scan.at
        length = 0
        while end < text.size and char_class(&scan.classes, char_at(text.data + end)) & IN_RUN:
            end = char_end(text, end)
            length += 1
        if length < pattern.shortest_run or length == 0:
            end = char_end(text, scan.at)
            if not scan.kind & ALONE:
                continue
        add_span(&buffers.matches, count, scan.at, end)
        count += 1
    return count


cdef Py_ssize_t find_regex(PyObject* regex, Text text, Buffer* matches) except -1 with gil:
    cdef bytes spans = (<object>regex)(text.data[:text.size])
    memcpy(reserve(matches, len(spans)), <const char*>spans, len(spans))
    return len(spans) // sizeof(Span)


cdef Py_ssize_t find_matches(const Pattern* pattern, Text text, ScanBuffers* buffers) except -1 nogil:
    """Leaves the matches in `buffers.matches` and counts them. Nothing matches an empty text."""
    if text.size == 0:
        return 0
    if pattern.kind == LITERAL:
        return find_literal(pattern.literal, text, &buffers.matches)
    if pattern.kind == CHAR_RUN:
        return find_runs(pattern, text, buffers)
    return find_regex(pattern.regex, text, &buffers.matches)
