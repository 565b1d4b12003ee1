# The class of every byte of a text.

from core.tables cimport CharTable, block_index, char_class
from core.text cimport Text, char_at
from core.types cimport u8, u64
from simd.simd cimport LEADS, lowest_bit, simd
from split.codes cimport CONTINUES
from split.cuts cimport blocks_in


cdef struct Classes:
    CharTable table
    # Each byte is a character, whose class is among the table's first 256.
    bint of_bytes


cdef inline void classify(const Classes* source, Text text, bint spread, u8* classes, u64* leads) noexcept nogil:
    """A character's later bytes get its class and CONTINUES if `spread` is set, and otherwise 0.

    `classes` needs room for whole blocks and three bytes more; `leads` is scratch, a mask for each block.
    """
    cdef const u8* data = text.data
    cdef size_t index, at
    cdef u64 left
    cdef u8 kind, later
    cdef CharTable local = source.table
    cdef const u8* values = <const u8*>local.values
    if source.of_bytes:
        for at in range(text.size):
            classes[at] = values[data[at]]
        return
    simd.translate(data, blocks_in(text.size), values, LEADS, classes, leads)
    for index in range(blocks_in(text.size)):
        left = leads[index]
        while left:
            at = index * 64 + lowest_bit(left)
            left &= left - 1
            if data[at] < 0xE0:
                kind = values[block_index(&local, data[at] & 31, data[at + 1])]
                later = kind | CONTINUES if spread else 0
            elif data[at] < 0xF0:
                kind = values[block_index(&local, (data[at] & 15) << 6 | data[at + 1] & 63, data[at + 2])]
                later = classes[at + 2] = kind | CONTINUES if spread else 0
            else:
                kind = char_class(&local, char_at(data + at))
                later = classes[at + 2] = classes[at + 3] = kind | CONTINUES if spread else 0
            classes[at] = kind
            classes[at + 1] = later
