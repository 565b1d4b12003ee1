# Cutting the words of the RUNS grammar into parts, for a model that takes them (encode/parts.pxd).
#
# A cut is tried wherever small letters, capitals, digits and other characters meet, but not after a capital that a
# small letter follows. It is made if the compiler has proven that no token spans the two bytes there.

from core.buffers cimport reserve
from core.tables cimport has_bit
from core.text cimport Text
from core.types cimport u8, u32, u64
from core.words cimport WordBuffers
from simd.simd cimport simd
from split.cuts cimport Cuts, after, blocks_in
from split.masks cimport RunBlock

cimport split.codes as codes


cdef inline bint is_proven(const u64* cuts, const u8* text, size_t at) noexcept nogil:
    return has_bit(cuts, text[at - 1] << 8 | text[at])


cdef inline int cut_parts(const u64* proven, Text text, WordBuffers* buffers, Cuts* cuts) except -1 nogil:
    """Right after the grammar has cut the text, whose masks are still in the buffers."""
    if text.size > codes.LONGEST_IN_PARTS:
        return 0
    cdef size_t index, count = blocks_in(text.size), at
    cdef const RunBlock* block = <RunBlock*>buffers.masks.data + 1
    cdef u64* tried = <u64*>reserve(&buffers.ends, count * sizeof(u64))
    cdef u64 letter, tall
    for index in range(count):
        letter, tall = after(block.letter, (block - 1).letter), after(block.tall, (block - 1).tall)
        tried[index] = block.letter ^ letter | (block.tall ^ tall) & ~(letter & tall)
        tried[index] &= ~(cuts.starts[index] | after(block.opens, (block - 1).opens))
        block += 1
    tried[count - 1] &= ~0ULL >> (-text.size & 63)
    cdef u32* places = <u32*>reserve(&buffers.starts, text.size * sizeof(u32))
    for index in range(simd.bit_positions(tried, count, places)):
        at = places[index]
        cuts.starts[at >> 6] |= <u64>is_proven(proven, text.data, at) << (at & 63)
    return 0
