# A window of text as one mask per class and block of 64 bytes, and the steps that rules are made of.

from libc.string cimport memset

from core.buffers cimport Buffer, reserve
from core.text cimport Text
from core.types cimport u8, u64
from simd.simd cimport simd
from split.classes cimport Classes, classify
from split.cuts cimport blocks_in


cdef struct Block:
    u64 letter
    u64 digit
    u64 white
    u64 other
    u64 a
    u64 b
    u64 han
    u64 continues


cdef struct RunBlock:
    # The same bits as the RUNS grammar reads them.
    u64 first_kind
    u64 second_kind
    u64 opens
    u64 closes
    u64 dropped
    u64 letter
    u64 tall
    u64 continues


cdef struct Window:
    const u8* text
    size_t size
    size_t count
    u8* classes
    Block* blocks
    u64* starts
    u64* doubts
    # Where earlier splits cut the text, or NULL.
    const u64* edges
    bint ascii_contractions


cdef inline u64 before(u64 mask, u64 following, int distance) noexcept nogil:
    return mask >> distance | following << 64 - distance


cdef inline u64 onward(u64 seeds, u64 run, u64 previous) noexcept nogil:
    """The part of each run from its first seed on. `previous` is the last block's result."""
    seeds = (seeds | previous >> 63) & run
    return ((seeds + run) ^ run | seeds) & run


cdef inline u64 just_before(u64 mask, u64 following, const Block* block) noexcept nogil:
    """The first byte of each character that is followed by one of `mask`."""
    cdef u64 inner = block.continues, next_inner = block[1].continues
    mask &= ~inner
    following &= ~next_inner
    if inner | next_inner == 0:
        return before(mask, following, 1)
    cdef u64 found = before(mask, following, 4)
    cdef int distance
    for distance in range(3, 0, -1):
        found = before(mask, following, distance) | before(inner, next_inner, distance) & found
    return found & ~inner


cdef inline u64 solid(const Block* block) noexcept nogil:
    return block.letter | block.digit | block.other | block.han


cdef inline void set_start(Window* window, size_t at) noexcept nogil:
    if at < window.size:
        window.starts[at >> 6] |= 1ULL << (at & 63)


cdef inline void clear_start(Window* window, size_t at) noexcept nogil:
    window.starts[at >> 6] &= ~(1ULL << (at & 63))


cdef inline int open_window(const Classes* classes, Text text, Buffer* memory, Window* window) except -1 nogil:
    cdef size_t count = blocks_in(text.size)
    window.text, window.size, window.count = text.data, text.size, count
    # An empty block on each side lets every rule look at its neighbours.
    window.blocks = <Block*>reserve(memory, (count + 2) * (sizeof(Block) + 16 + 64)) + 1
    memset(window.blocks - 1, 0, sizeof(Block))
    window.starts = <u64*>(window.blocks + count + 1)
    window.doubts = window.starts + count + 1
    window.classes = <u8*>(window.doubts + count + 1)
    classify(classes, text, True, window.classes, window.doubts)
    memset(window.classes + text.size, 0, 128)
    simd.bit_planes(window.classes, count + 1, <u64*>window.blocks)
    return 0
