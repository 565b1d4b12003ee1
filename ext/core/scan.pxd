# Finding the characters of some classes in a text, 64 bytes a step.

from core.buffers cimport Buffer, reserve
from core.tables cimport CharTable, char_class
from core.text cimport Text, char_at, char_before, char_end
from core.types cimport u8, u64
from simd.simd cimport lowest_bit, simd


cdef struct Filter:
    # Picks out the characters whose class is not 0. `ascii` turns those into 0xFF, and may map the others.
    CharTable classes
    const u8* ascii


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


cdef inline int start_scan(Scan* scan, const Filter* filter, Text text, ScanBuffers* buffers) except -1 nogil:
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


cdef inline size_t skip_class(const CharTable* classes, u8 kind, Text text, size_t at) noexcept nogil:
    while at < text.size and char_class(classes, char_at(text.data + at)) & kind:
        at = char_end(text, at)
    return at


cdef inline size_t skip_class_back(const CharTable* classes, u8 kind, Text text, size_t at, size_t limit) noexcept nogil:
    while at > limit and char_class(classes, char_at(text.data + char_before(text, at))) & kind:
        at = char_before(text, at)
    return max(at, limit)
