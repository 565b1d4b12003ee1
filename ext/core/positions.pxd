# From places in UTF-8 to places in code points.

from core.buffers cimport Buffer, reserve
from core.text cimport Span, Text
from core.types cimport u8, u32, u64
from simd.simd cimport load64


cdef inline u32 chars_in(u64 eight_bytes, u64 mask) noexcept nogil:
    return ((~eight_bytes >> 7 | eight_bytes >> 6) & mask & 0x0101010101010101ULL) * 0x0101010101010101ULL >> 56


cdef inline u32 chars_before(const u8* text, const u32* counts, size_t at) noexcept nogil:
    return counts[at >> 3] + chars_in(load64(text + (at & ~<size_t>7)), (1ULL << 8 * (at & 7)) - 1)


cdef inline int to_code_points(Text text, Span* spans, size_t count, Buffer* scratch) except -1 nogil:
    """Each span grows to whole characters."""
    cdef size_t index, reach = 0
    for index in range(count):
        reach = max(reach, spans[index].start + 1, spans[index].end)
    cdef u32* counts = <u32*>reserve(scratch, (reach // 8 + 1) * sizeof(u32))
    cdef u32 total = 0
    for index in range(reach // 8 + 1):
        counts[index] = total
        total += chars_in(load64(text.data + 8 * index), ~0ULL)
    for index in range(count):
        spans[index] = Span(
            chars_before(text.data, counts, spans[index].start + 1) - 1,
            chars_before(text.data, counts, spans[index].end),
        )
    return 0
