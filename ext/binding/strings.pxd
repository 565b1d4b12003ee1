# Python strings to UTF-8 and back.

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.string cimport memcpy, memset

from core.buffers cimport MAX_TEXT_BYTES, Buffer, reserve
from core.errors cimport refuse_text
from core.text cimport Text
from core.types cimport u8, u16, u32
from simd.simd cimport NOT_BMP, prefetch, simd, write_char

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    int PyUnicode_KIND(object text)
    void* PyUnicode_DATA(object text)
    str PyUnicode_New(Py_ssize_t size, Py_UCS4 highest)

cdef enum:
    CHARS_PER_PART = 1 << 16


cdef struct Chars:
    # The inside of a str: `count` code points of `width` bytes each. Width 0 is ASCII.
    const void* data
    size_t count
    int width


cdef inline Chars chars_of(str text) noexcept:
    return Chars(PyUnicode_DATA(text), len(text), 0 if PyUnicode_IS_ASCII(text) else PyUnicode_KIND(text))


cdef inline size_t utf8_size(Chars chars) noexcept nogil:
    cdef size_t at, start = 0, size = chars.count
    cdef const u16* narrow = <const u16*>chars.data
    cdef const u32* wide = <const u32*>chars.data
    # Small sums let the compiler use wide vectors.
    cdef u16 extra
    while chars.width and start < chars.count:
        extra = 0
        if chars.width == 1:
            for at in range(start, min(start + 16384, chars.count)):
                extra += (<const u8*>chars.data)[at] >> 7
        elif chars.width == 2:
            for at in range(start, min(start + 16384, chars.count)):
                extra += (narrow[at] > 0x7F) + (narrow[at] > 0x7FF)
        else:
            for at in range(start, min(start + 16384, chars.count)):
                extra += (wide[at] > 0x7F) + (wide[at] > 0x7FF) + (wide[at] > 0xFFFF)
        size, start = size + extra, start + 16384
    return size


cdef inline u8* write_wide(const u32* chars, size_t count, u8* out) noexcept nogil:
    cdef size_t at
    for at in range(count):
        if chars[at] >> 11 == 0xD800 >> 11:
            return NULL
        out += write_char(out, chars[at])
    return out


cdef inline u8* write_chars(Chars chars, u8* out) noexcept nogil:
    """Returns the end, or NULL for a surrogate. Widths one and four go through a 16-bit copy."""
    cdef u16 group[64]
    cdef size_t at = 0, index, size
    cdef u32 highest
    if chars.width == 0:
        return <u8*>memcpy(out, chars.data, chars.count) + chars.count
    if chars.width == 2:
        at = chars.count // 16 * 16
        out = simd.encode_bmp(<const u16*>chars.data, at // 16, out)
    while at < chars.count and out != NULL:
        size = min(chars.count - at, <size_t>64)
        highest = 0
        memset(group, 0, sizeof(group))
        if chars.width == 1:
            for index in range(size):
                group[index] = (<const u8*>chars.data)[at + index]
        elif chars.width == 2:
            memcpy(group, <const u16*>chars.data + at, 2 * size)
        else:
            for index in range(size):
                group[index] = (<const u32*>chars.data)[at + index]
                highest |= (<const u32*>chars.data)[at + index]
        if highest > 0xFFFF:
            out = write_wide(<const u32*>chars.data + at, size, out)
        else:
            out = simd.encode_bmp(group, 4, out)
            out = out - (64 - size) if out != NULL else NULL
        at += size
    return out


cdef inline int append_utf8(Chars chars, Buffer* buffer, Text* text) except -1 nogil:
    cdef size_t left = chars.count
    cdef u8* start
    cdef u8* end
    while True:
        # A part at a time, since few characters take as many bytes as they might.
        chars.count = min(left, <size_t>CHARS_PER_PART)
        start = <u8*>reserve(buffer, text.size + left + chars.count * min(chars.width, 3))
        end = write_chars(chars, start + text.size)
        if end == NULL:
            refuse_text("the text has a lone surrogate, which is not a character")
        if end - start >= MAX_TEXT_BYTES:
            refuse_text("the text is longer than 2 GiB")
        text[0] = Text(start, end - start, NULL)
        left -= chars.count
        if left == 0:
            return 0
        chars.data = <const u8*>chars.data + chars.count * max(chars.width, 1)


cdef inline int to_utf8(Chars chars, Buffer* buffer, Text* text) except -1 nogil:
    """Always copies, so that the kernels may read past the end."""
    cdef size_t line
    # The CPU's own prefetcher takes a page to get going.
    for line in range(min(chars.count * max(chars.width, 1) // 64, <size_t>64)):
        prefetch(<const u8*>chars.data + 64 * line)
    text.size = 0
    return append_utf8(chars, buffer, text)


cdef inline str decode_utf8(Text text, const char* errors):
    return PyUnicode_DecodeUTF8(<const char*>text.data, text.size, errors)


cdef inline str to_str(Text text, const char* errors, Buffer* buffer):
    """decode_utf8, several times faster on the basic plane. Overwrites the slack after the text."""
    cdef size_t at, count
    cdef u8 any_byte = 0
    cdef u16 any_char = 0
    for at in range(text.size):
        any_byte |= text.data[at]
    if any_byte < 0x80:
        result = PyUnicode_New(text.size, 0x7F)
        memcpy(PyUnicode_DATA(result), text.data, text.size)
        return result
    cdef u16* chars = <u16*>reserve(buffer, text.size * sizeof(u16))
    memset(<u8*>text.data + text.size, 0, 64)
    count = simd.decode_bmp(text.data, text.size, chars)
    if count == NOT_BMP:
        return decode_utf8(text, errors)
    for at in range(count):
        any_char |= chars[at]
    result = PyUnicode_New(count, any_char)
    cdef u8* out = <u8*>PyUnicode_DATA(result)
    if any_char > 0xFF:
        memcpy(out, chars, count * sizeof(u16))
    else:
        for at in range(count):
            out[at] = <u8>chars[at]
    return result
