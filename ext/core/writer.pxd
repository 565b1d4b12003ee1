# Rewriting a text while keeping track of where each byte came from.

from libc.string cimport memmove

from core.buffers cimport MAX_TEXT_BYTES, Buffer, copy_chunks, reserve
from core.errors cimport refuse_text
from core.text cimport COPIED, Sources, Span, Stretch, Text, char_end, find_stretch, source_of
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
    if writer.size >= MAX_TEXT_BYTES:
        refuse_text("the text is longer than 2 GiB")
    return <u8*>reserve(&writer.buffer.data, writer.size) + writer.size - size


cdef inline int add_stretch(Writer* writer, size_t at, Span source) except -1 nogil:
    """What is written from `at` on stands for `source`, whatever was said of it before."""
    cdef size_t count = (<Sources*>writer.buffer.sources.data).count if at else 0
    # With room for the stretch that ends the list, and for one that `credit_first_char` may add.
    cdef Sources* sources = <Sources*>reserve(&writer.buffer.sources, sizeof(Sources) + (count + 3) * sizeof(Stretch))
    cdef Stretch* stretches = <Stretch*>(sources + 1)
    while count and stretches[count - 1].at >= at:
        count -= 1
    stretches[count] = Stretch(at, source)
    sources.count = count + 1
    return 0


cdef inline int keep(Writer* writer, Text text, size_t start, size_t end) except -1 nogil:
    """Copies part of a text, with its sources."""
    if start >= end:
        return 0
    cdef size_t size = end - start
    copy_chunks(extend(writer, size), text.data + start, size)
    if not writer.tracks:
        return 0
    start += text.data - text.sources.data
    end = start + size
    cdef const Stretch* stretch = find_stretch(text.sources, start)
    cdef Span source
    while start < end:
        source = stretch.source
        source.start += start - stretch.at if source.end == COPIED else 0
        add_stretch(writer, writer.size - (end - start), source)
        stretch += 1
        start = stretch.at
    return 0


cdef inline int set_sources(Writer* writer, size_t start, Span source) except -1 nogil:
    return add_stretch(writer, start, source) if writer.tracks and start < writer.size else 0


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
    result[0] = Text(writer.buffer.data.data, writer.size, NULL)
    if writer.tracks:
        if writer.size == 0:
            add_stretch(writer, 0, Span(0, 0))
        result.sources = <Sources*>writer.buffer.sources.data
        result.sources[0] = Sources(result.data, <Stretch*>(result.sources + 1), result.sources.count, 0)
        result.sources.stretches[result.sources.count].at = writer.size
    return 0


cdef inline void credit_first_char(Text finished, u32 start) noexcept nogil:
    """Has the first character of a writer's text stand for the input from `start` on."""
    cdef Stretch* stretches = finished.sources.stretches
    cdef size_t size = char_end(finished, 0)
    cdef Span source = Span(start, source_of(finished, size - 1).end)
    if stretches[1].at > size:
        memmove(stretches + 1, stretches, (finished.sources.count + 1) * sizeof(Stretch))
        finished.sources.count += 1
        stretches[1].at = size
        stretches[1].source.start += size if stretches[1].source.end == COPIED else 0
    stretches[0].source = source


cdef inline int finish_edits(Writer* writer, Text* text, size_t done) except -1 nogil:
    """Ends a rewrite that has dealt with the first `done` bytes. A text that needed no edit is not copied."""
    if done or writer.size:
        keep(writer, text[0], done, text.size)
        finish(writer, text)
    return 0
