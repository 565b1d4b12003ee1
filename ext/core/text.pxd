# UTF-8 text.

from libc.string cimport memcmp

from core.buffers cimport Buffer, reserve
from core.types cimport u8, u32


cdef struct Span:
    u32 start
    u32 end


cdef enum:
    COPIED = 0x7FFFFFFF


cdef struct Stretch:
    # Each byte from `at` up to the next stretch stands for these bytes of the input. Where their end is COPIED,
    # the bytes are the input's, one for one, from their start.
    u32 at
    Span source


cdef struct Sources:
    # Where a text came from. Its stretches follow, and after them one that only says where the last ends.
    #
    #     input        Is ﬁne          "ﬁ" is bytes 3 to 6
    #     normalized   is fine
    #     stretches    at 0: copied from 0     at 3: stands for 3 to 6     at 5: copied from 6
    const u8* data
    Stretch* stretches
    size_t count
    # The stretch last found; the next is seldom far.
    size_t recent


cdef struct Text:
    const u8* data
    size_t size
    # NULL when nobody asks.
    Sources* sources


cdef inline Text part(Text text, size_t start, size_t end) noexcept nogil:
    return Text(text.data + start, end - start, text.sources)


cdef inline const Stretch* find_stretch(Sources* sources, size_t at) noexcept nogil:
    cdef const Stretch* stretches = sources.stretches
    cdef size_t low = sources.recent, high = low + 1, step = 1, middle
    if high < sources.count and stretches[high].at <= at < stretches[high + 1].at:
        sources.recent = high
        return stretches + high
    while stretches[low].at > at:
        low, high, step = low - min(low, step), low, 2 * step
    while high < sources.count and stretches[high].at <= at:
        low, high, step = high, min(high + step, sources.count), 2 * step
    while high - low > 1:
        middle = (low + high) // 2
        if stretches[middle].at <= at:
            low = middle
        else:
            high = middle
    sources.recent = low
    return stretches + low


cdef inline Span source_of(Text text, size_t at) noexcept nogil:
    """The bytes of the input that a byte stands for, from the start of a character."""
    if text.sources == NULL:
        return Span(0, 0)
    at += text.data - text.sources.data
    cdef const Stretch* stretch = find_stretch(text.sources, at)
    if stretch.source.end != COPIED:
        return stretch.source
    cdef size_t start = at
    while start > stretch.at and is_continuation(text.sources.data[start]):
        start -= 1
    return Span(stretch.source.start + start - stretch.at, stretch.source.start + at + 1 - stretch.at)


cdef inline Span source_span(Text text, size_t start, size_t end) noexcept nogil:
    cdef u32 first = source_of(text, start).start
    return Span(first, source_of(text, max(end, <size_t>1) - 1).end)


cdef inline bint starts_with(Text text, Text prefix) noexcept nogil:
    return text.size >= prefix.size and memcmp(text.data, prefix.data, prefix.size) == 0


cdef inline bint is_continuation(u8 byte) noexcept nogil:
    return byte & 0xC0 == 0x80


cdef inline size_t char_end(Text text, size_t at) noexcept nogil:
    cdef u8 lead = text.data[at]
    return min(at + 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0), text.size)


cdef inline size_t char_before(Text text, size_t at) noexcept nogil:
    at -= 1
    while at > 0 and is_continuation(text.data[at]):
        at -= 1
    return at


cdef inline u32 char_at(const u8* at) noexcept nogil:
    cdef u32 lead = at[0]
    if lead < 0xC0:
        return lead
    if lead < 0xE0:
        return (lead & 31) << 6 | at[1] & 63
    if lead < 0xF0:
        return (lead & 15) << 12 | (at[1] & 63) << 6 | at[2] & 63
    return min((lead & 7) << 18 | (at[1] & 63) << 12 | (at[2] & 63) << 6 | at[3] & 63, 0x10FFFFU)


cdef inline size_t count_chars(Text text) noexcept nogil:
    cdef size_t at, count = 0
    for at in range(text.size):
        count += not is_continuation(text.data[at])
    return count


cdef inline int check_char(Text text, size_t at) noexcept nogil:
    """The length of a well-formed character, or minus that of the broken sequence that one U+FFFD replaces."""
    cdef u8 lead = text.data[at]
    if lead < 0x80:
        return 1
    if lead < 0xC2 or lead > 0xF4:
        return -1
    cdef int i, length = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    cdef u8 low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    cdef u8 high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    for i in range(1, length):
        if at + i >= text.size or not low <= text.data[at + i] <= high:
            return -i
        low, high = 0x80, 0xBF
    return length


cdef inline int add_span(Buffer* spans, size_t index, size_t start, size_t end) except -1 nogil:
    (<Span*>reserve(spans, (index + 1) * sizeof(Span)))[index] = Span(start, end)
    return 0


cdef inline int trace_input(Text* text, Buffer* buffer) except -1 nogil:
    """Makes a text its own source."""
    text.sources = <Sources*>reserve(buffer, sizeof(Sources) + 2 * sizeof(Stretch))
    text.sources[0] = Sources(text.data, <Stretch*>(text.sources + 1), 1, 0)
    text.sources.stretches[0] = Stretch(0, Span(0, COPIED))
    text.sources.stretches[1].at = text.size
    return 0


cdef inline int move_text(Text* text, const u8* copy, Buffer* buffer) except -1 nogil:
    """Points a text at a copy whose bytes stand for what its own did."""
    if text.sources != NULL:
        (<Sources*>reserve(buffer, sizeof(Sources)))[0] = text.sources[0]
        text.sources = <Sources*>buffer.data
        text.sources.data = copy - (text.data - text.sources.data)
    text.data = copy
    return 0
