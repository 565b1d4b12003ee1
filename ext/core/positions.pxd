# From places in UTF-8 to places in code points.

from core.buffers cimport Buffer, reserve
from core.text cimport Span, Text
from core.types cimport u8, u32, u64
from simd.simd cimport load64, store64


cdef inline int to_code_points(Text text, Span* spans, size_t count, Buffer* scratch) except -1 nogil:
    """Each span grows to whole characters.

    The characters before a byte are those before its group of eight, and those before it within the group.
    """
    cdef size_t index, start, end
    cdef u32 reach = 0, total = 0
    cdef u64 eight, sums
    for index in range(count):
        reach |= spans[index].start + 1 | spans[index].end
    cdef size_t last = min(<size_t>reach, text.size + 1), groups = last // 8 + 1
    cdef u8* within = <u8*>reserve(scratch, groups * (8 + sizeof(u32)))
    cdef u32* before = <u32*>(within + 8 * groups)
    for index in range(groups):
        eight = load64(text.data + 8 * index)
        sums = ((~eight >> 7 | eight >> 6) & 0x0101010101010101ULL) * 0x0101010101010101ULL
        store64(within + 8 * index, sums << 8)
        before[index], total = total, total + (sums >> 56)
    for index in range(count):
        start, end = min(<size_t>spans[index].start + 1, last), min(<size_t>spans[index].end, last)
        spans[index] = Span(before[start >> 3] + within[start] - 1, before[end >> 3] + within[end])
    return 0
