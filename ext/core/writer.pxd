# Rewriting a text while keeping track of where each byte came from.

from libc.string cimport memcpy

from core.buffers cimport MAX_TEXT_BYTES, Buffer, copy_chunks, reserve
from core.errors cimport refuse_text
from core.text cimport Span, Text
from core.types cimport u8, u32
from simd.simd cimport write_char


cdef struct TextBuffer:
    Buffer data
    Buffer sources


cdef struct Writer:
    TextBuffer* buffer
    size_t size
    bint tracks


cdef inline Writer rewriting(Text text, TextBuffer* buffer) noexcept nogil:
    return Writer(buffer, 0, text.sources != NULL)


cdef inline u8* extend(Writer* writer, size_t size) except NULL nogil:
    writer.size += size
    if writer.size > MAX_TEXT_BYTES:
        refuse_text("the text is longer than 2 GiB")
    if writer.tracks:
        reserve(&writer.buffer.sources, writer.size * sizeof(Span))
    return <u8*>reserve(&writer.buffer.data, writer.size) + writer.size - size


cdef inline int keep(Writer* writer, Text text, size_t start, size_t end) except -1 nogil:
    """Copies part of a text, with its sources."""
    if start >= end:
        return 0
    cdef size_t size = end - start
    copy_chunks(extend(writer, size), text.data + start, size)
    if writer.tracks:
        memcpy(<Span*>writer.buffer.sources.data + writer.size - size, text.sources + start, size * sizeof(Span))
    return 0


cdef inline void set_sources(Writer* writer, size_t start, Span source) noexcept nogil:
    cdef size_t at
    if writer.tracks:
        for at in range(start, writer.size):
            (<Span*>writer.buffer.sources.data)[at] = source


cdef inline int put(Writer* writer, Text text, Span source) except -1 nogil:
    copy_chunks(extend(writer, text.size), text.data, text.size)
    set_sources(writer, writer.size - text.size, source)
    return 0


cdef inline int put_char(Writer* writer, u32 char, Span source) except -1 nogil:
    cdef size_t start = writer.size
    cdef u8* out = extend(writer, 4)
    writer.size = start + write_char(out, char)
    set_sources(writer, start, source)
    return 0


cdef inline int finish(Writer* writer, Text* result) except -1 nogil:
    extend(writer, 0)
    result.data = writer.buffer.data.data
    result.size = writer.size
    result.sources = <Span*>writer.buffer.sources.data if writer.tracks else NULL
    return 0


cdef inline int finish_edits(Writer* writer, Text* text, size_t done) except -1 nogil:
    """Ends a rewrite that has dealt with the first `done` bytes. A text that needed no edit is not copied."""
    if done or writer.size:
        keep(writer, text[0], done, text.size)
        finish(writer, text)
    return 0
