# How a window of text is cut into pieces, as one bit for each byte. A sequence of splits adds to the same masks.

from core.buffers cimport reserve
from core.types cimport u32, u64
from core.words cimport WordBuffers, Words
from simd.simd cimport highest_bit, simd


cdef struct Cuts:
    # The first byte of each piece. There is room for one mask past the text.
    u64* starts
    # The bytes that belong to no word. Holds nothing unless `drops` is set.
    u64* dropped
    bint drops


cdef inline size_t blocks_in(size_t size) noexcept nogil:
    return (size + 63) // 64


cdef inline u64 after(u64 mask, u64 previous) noexcept nogil:
    return mask << 1 | previous >> 63


cdef inline size_t cut_before(const Cuts* cuts, size_t at) noexcept nogil:
    """The last start before a place, or 0."""
    cdef size_t index = at >> 6
    cdef u64 starts = cuts.starts[index] & (1ULL << (at & 63)) - 1
    while starts == 0 and index:
        index -= 1
        starts = cuts.starts[index]
    return index * 64 + highest_bit(starts | 1)


cdef inline void end_cuts(Cuts* cuts, size_t size) noexcept nogil:
    """Leaves the pieces of the first `size` bytes, of which there is at least one."""
    cuts.starts[0] |= 1
    cuts.starts[blocks_in(size) - 1] &= ~0ULL >> (-size & 63)
    cuts.starts[blocks_in(size)] = 0


cdef inline void add_cuts(Cuts* cuts, const Cuts* more, size_t size) noexcept nogil:
    cdef size_t index
    cdef u64* starts = cuts.starts
    cdef u64* dropped = cuts.dropped
    cdef u64 earlier = ~0ULL if cuts.drops else 0
    for index in range(blocks_in(size)):
        starts[index] |= more.starts[index]
    if more.drops:
        for index in range(blocks_in(size)):
            dropped[index] = dropped[index] & earlier | more.dropped[index]
        cuts.drops = True
    end_cuts(cuts, size)


cdef inline int list_words(Cuts* cuts, size_t size, WordBuffers* buffers, Words* words) except -1 nogil:
    """Uses up the masks. Unless something is dropped, `ends` is `starts + 1`."""
    cdef size_t index, count = blocks_in(size)
    cdef u64 starts, kept = 0, after_kept
    words.starts = <u32*>reserve(&buffers.starts, (size + 1) * sizeof(u32))
    if not cuts.drops:
        words.count = simd.bit_positions(cuts.starts, count, words.starts)
        words.starts[words.count] = size
        words.ends = words.starts + 1
        return 0

    cdef u64* ends = cuts.dropped
    for index in range(count):
        after_kept = after(~cuts.dropped[index], kept)
        starts, kept = cuts.starts[index], ~cuts.dropped[index]
        # Whatever the tables say, a word starts after each gap, so that starts and ends pair up.
        cuts.starts[index] = (starts | ~after_kept) & kept
        ends[index] = (starts | ~kept) & after_kept
    cuts.starts[count - 1] &= ~0ULL >> (-size & 63)
    ends[count - 1] &= ~0ULL >> (-size & 63)
    words.count = simd.bit_positions(cuts.starts, count, words.starts)
    words.ends = <u32*>reserve(&buffers.ends, (size + 1) * sizeof(u32))
    words.ends[simd.bit_positions(ends, count, words.ends)] = size
    return 0
