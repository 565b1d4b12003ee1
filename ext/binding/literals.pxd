# Texts that arrive as bytes: UTF-8, and the escapes of JSON's strings.

from libc.string cimport memcpy

from core.buffers cimport MAX_TEXT_BYTES, Buffer, reserve
from core.errors cimport refuse_text
from core.tables cimport HIGH_BITS
from core.text cimport Text, check_char, is_continuation
from core.types cimport u8, u32
from decode.steps cimport hex_digit
from simd.simd cimport load64, lowest_bit


cdef inline int check_utf8(Text text) except -1 nogil:
    """The text's slack must not go on with a character."""
    cdef size_t at = 0
    cdef const u8* data = text.data
    cdef int size
    while at < text.size:
        if data[at] < 0x80:
            while at < text.size and (load64(data + at) | load64(data + at + 8)) & HIGH_BITS == 0:
                at += 16
            at += lowest_bit(load64(data + at) & HIGH_BITS) // 8 if load64(data + at) & HIGH_BITS else 8
        elif 0xC2 <= data[at] < 0xE0 and is_continuation(data[at + 1]):
            at += 2
        elif 0xE0 < data[at] < 0xED and load64(data + at) & 0xC0C000 == 0x808000:
            at += 3
        else:
            size = check_char(text, at)
            if size < 0:
                refuse_text("the text is not UTF-8")
            at += size
    return 0


cdef inline int code_unit(const u8* escape, const u8* end) noexcept nogil:
    """The value of \\uXXXX, or less than 0."""
    if end - escape < 6 or escape[0] != c"\\" or escape[1] != c"u":
        return -1
    cdef int a = hex_digit(escape[2]), b = hex_digit(escape[3]), c = hex_digit(escape[4]), d = hex_digit(escape[5])
    return -1 if a | b | c | d < 0 else a << 12 | b << 8 | c << 4 | d


cdef inline size_t read_escape(const u8* escape, const u8* end, u32* char) except 0 nogil:
    """Returns its size."""
    cdef const u8* letters = b'nt"\\r/bf'
    cdef const u8* meanings = b'\n\t"\\\r/\b\f'
    cdef int index, second, unit = code_unit(escape, end)
    for index in range(8 if unit < 0 and end - escape > 1 else 0):
        if escape[1] == letters[index]:
            char[0] = meanings[index]
            return 2
    if unit < 0:
        refuse_text("the text has an escape that is not JSON's")
    char[0] = unit
    if unit >> 11 != 0xD800 >> 11:
        return 6
    second = code_unit(escape + 6, end)
    if unit >= 0xDC00 or not 0xDC00 <= second < 0xE000:
        refuse_text("the text has a lone surrogate, which is not a character")
    char[0] = 0x10000 + ((unit & 1023) << 10 | second & 1023)
    return 12


cdef inline int read_bytes(Text source, Buffer* buffer, Text* text) except -1 nogil:
    if source.size >= MAX_TEXT_BYTES:
        refuse_text("the text is longer than 2 GiB")
    cdef u8* start = <u8*>memcpy(reserve(buffer, source.size), source.data, source.size)
    start[source.size] = 0
    text[0] = Text(start, source.size, NULL)
    return check_utf8(text[0])
