# UTF-8 text.

from libc.string cimport memcmp

from core.buffers cimport Buffer, reserve
from core.types cimport u8, u32


cdef struct Span:
    u32 start
    u32 end


cdef struct Text:
    const u8* data
    size_t size
    # For each byte, the code points of the input that it stands for; NULL when nobody asks.
    const Span* sources


cdef inline Text part(Text text, size_t start, size_t end) noexcept nogil:
    text.data += start
    text.size = end - start
    if text.sources != NULL:
        text.sources += start
    return text


cdef inline Span source_of(Text text, size_t at) noexcept nogil:
    return text.sources[at] if text.sources != NULL else Span(0, 0)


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


cdef inline int number_chars(Text* text, Buffer* buffer) except -1 nogil:
    cdef Span* sources = <Span*>reserve(buffer, text.size * sizeof(Span))
    cdef size_t at
    cdef u32 count = 0
    for at in range(text.size):
        count += not is_continuation(text.data[at])
        sources[at] = Span(count - 1, count)
    text.sources = sources
    return 0
