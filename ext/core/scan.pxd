# Finding the characters of some classes in a text, 64 bytes a step.

from core.buffers cimport Buffer, reserve
from core.tables cimport CharTable, block_index, char_class, char_index
from core.text cimport Text, char_at, char_before, char_end
from core.types cimport u8, u64
from simd.simd cimport lowest_bit, simd


cdef struct Filter:
    # Picks out the characters whose class is not 0. `ascii` turns those into 0xFF, and may map the others.
    CharTable classes
    const u8* ascii
    # The set of 0xFF and of the first bytes of the longer ones.
    const u8* leads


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
    simd.translate(text.data, blocks, filter.ascii, filter.leads, <u8*>reserve(&buffers.mapped, blocks * 64), marks)
    marks[blocks - 1] &= (1ULL << text.size % 64) - 1
    scan[0] = Scan(text.data, text.size, filter.classes, marks, 0, marks[0], 0, 0)
    return 0


cdef inline bint advance(Scan* scan, size_t start) noexcept nogil:
    """Moves to the next character that the filter picks, at `start` or later."""
    cdef CharTable classes = scan.classes
    cdef const u8* char
    cdef size_t block = scan.block, index
    cdef u64 left = scan.left
    cdef u8 kind
    if start >= scan.size:
        return False
    if start >> 6 >= block:
        left = (left if start >> 6 == block else scan.marks[start >> 6]) & ~0ULL << (start & 63)
        block = start >> 6
    while True:
        while left == 0:
            block += 1
            if block * 64 >= scan.size:
                scan.block, scan.left = block, 0
                return False
            left = scan.marks[block]
        char = scan.data + block * 64 + lowest_bit(left)
        left &= left - 1
        if char[0] >> 4 == 0xE:
            index = block_index(&classes, (char[0] & 15) << 6 | char[1] & 63, char[2])
        elif char[0] >> 5 == 6:
            index = block_index(&classes, char[0] & 31, char[1])
        else:
            index = char_index(&classes, char_at(char))
        kind = (<const u8*>classes.values)[index]
        if kind:
            scan.block, scan.left, scan.at, scan.kind = block, left, char - scan.data, kind
            return True


cdef inline size_t skip_class(const CharTable* classes, u8 kind, Text text, size_t at) noexcept nogil:
    while at < text.size and char_class(classes, char_at(text.data + at)) & kind:
        at = char_end(text, at)
    return at


cdef inline size_t skip_class_back(
    const CharTable* classes, u8 kind, Text text, size_t at, size_t limit
) noexcept nogil:
    while at > limit and char_class(classes, char_at(text.data + char_before(text, at))) & kind:
        at = char_before(text, at)
    return max(at, limit)
