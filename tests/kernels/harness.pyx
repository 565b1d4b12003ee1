"""The split kernel without an interpreter, so that it can be built for another CPU and run in an emulator."""

from libc.string cimport memset

from core.buffers cimport Buffer, reserve
from core.text cimport Text
from core.types cimport u8, u16, u32
from core.words cimport WordBuffers, Words
from simd.simd cimport simd, simd_tier
from split.grammars cimport Rules, find_words

from libc.stdio cimport fread, fwrite, stdin, stdout
cimport split.codes as codes


cdef u8* read_item(Buffer* buffer, u32* size) noexcept nogil:
    if fread(size, 4, 1, stdin) == 0:
        return NULL
    return buffer.data if fread(reserve(buffer, size[0]), 1, size[0], stdin) == size[0] else NULL


cdef public void split_input() noexcept nogil:
    """Reads rules, a class table and texts, each after its length. Writes counts, starts and ends of words."""
    global simd
    simd = simd_tier(0)
    cdef Buffer inputs[4]
    cdef WordBuffers buffers
    cdef Words words
    cdef Rules rules
    cdef u32 size
    memset(inputs, 0, sizeof(inputs))
    memset(&buffers, 0, sizeof(buffers))
    cdef u8* options = read_item(&inputs[0], &size)
    rules.grammar = <codes.Grammar>options[0]
    rules.digit_group, rules.whole_last_space, rules.drops = options[1], options[2], options[3]
    rules.classes.blocks = <u16*>read_item(&inputs[1], &size)
    rules.classes.values = read_item(&inputs[2], &size)
    rules.classes.last_block = size // 64 - 1
    while read_item(&inputs[3], &size) != NULL:
        find_words(&rules, Text(inputs[3].data, size, NULL), &buffers, &words)
        fwrite(&words.count, 4, 1, stdout)
        fwrite(words.starts, 4, words.count, stdout)
        fwrite(words.ends, 4, words.count, stdout)
