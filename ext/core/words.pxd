# What splitting gives the model: where each word starts and ends in a text.

from core.buffers cimport Buffer, reserve
from core.text cimport Text
from core.types cimport u8, u32


cdef struct WordBuffers:
    Buffer masks
    Buffer starts
    Buffer ends


cdef struct Words:
    u32* starts
    u32* ends
    size_t count


cdef inline Text word_at(const u8* text, const Words* words, size_t index) noexcept nogil:
    return Text(text + words.starts[index], words.ends[index] - words.starts[index], NULL)


cdef inline int add_word(WordBuffers* buffers, Words* words, size_t start, size_t end) except -1 nogil:
    if start < end:
        words.starts = <u32*>reserve(&buffers.starts, (words.count + 1) * sizeof(u32))
        words.ends = <u32*>reserve(&buffers.ends, (words.count + 1) * sizeof(u32))
        words.starts[words.count], words.ends[words.count] = start, end
        words.count += 1
    return 0
