# Python strings to UTF-8 and back, and ids to JSON.

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    int PyUnicode_KIND(object text)
    void* PyUnicode_DATA(object text)
    str PyUnicode_New(Py_ssize_t size, Py_UCS4 highest)


cdef struct Chars:
    # The inside of a str: `count` code points of `width` bytes each. Width 0 is ASCII.
    const void* data
    size_t count
    int width


cdef Chars chars_of(str text):
    return Chars(PyUnicode_DATA(text), len(text), 0 if PyUnicode_IS_ASCII(text) else PyUnicode_KIND(text))


cdef u8* write_wide(const u32* chars, size_t count, u8* out) noexcept nogil:
    cdef size_t at
    for at in range(count):
        if chars[at] >> 11 == 0xD800 >> 11:
            return NULL
        out += write_char(out, chars[at])
    return out


cdef u8* write_chars(Chars chars, u8* out) noexcept nogil:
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


cdef int append_utf8(Chars chars, Buffer* buffer, Text* text) except -1 nogil:
    cdef u8* start = <u8*>reserve(buffer, text.size + chars.count * min(chars.width + 1, 4))
    cdef u8* end = write_chars(chars, start + text.size)
    if end == NULL:
        refuse_text("the text has a lone surrogate, which is not a character")
    if end - start > MAX_TEXT_BYTES:
        refuse_text("the text is longer than 2 GiB")
    text[0] = Text(start, end - start, NULL)
    return 0


cdef int to_utf8(Chars chars, Buffer* buffer, Text* text) except -1 nogil:
    """Always copies, so that the kernels may read past the end."""
    text.size = 0
    return append_utf8(chars, buffer, text)


cdef int join_utf8(list parts, Buffer* buffer, Text* text) except -1:
    """Python would first widen every part to the widest character among them."""
    to_utf8(chars_of(""), buffer, text)
    for part in parts:
        append_utf8(chars_of(<str?>(part if type(part) is str else str.__str__(part))), buffer, text)
    return 0


cdef str decode_utf8(Text text, const char* errors):
    return PyUnicode_DecodeUTF8(<const char*>text.data, text.size, errors)


cdef str to_str(Text text, const char* errors, Buffer* buffer):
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


# The digits of 0 to 9999, with leading zeros.
cdef u32 DIGITS[10000]


cdef void fill_digits() noexcept nogil:
    cdef u32 value
    for value in range(10000):
        DIGITS[value] = 0x30303030 | value // 1000 | value // 100 % 10 << 8 | value // 10 % 10 << 16 | value % 10 << 24


fill_digits()


cdef u8* write_ids(const u32* ids, size_t count, u8* out) noexcept nogil:
    """Each id and a comma; NULL if one has more than seven digits."""
    cdef size_t index, zeros
    cdef u64 digits
    cdef u32 id
    for index in range(count):
        id = ids[index]
        if id > 9999999:
            return NULL
        digits = (DIGITS[id // 10000] | <u64>DIGITS[id % 10000] << 32) >> 8 | 0x2CULL << 56
        zeros = lowest_bit(digits & 0x0F0F0F0F0F0F0F0FULL | 1ULL << 48) & 56
        store64(out, digits >> zeros)
        out += 8 - zeros // 8
    return out


def ids_to_json(ids):
    """A JSON array from an array of uint32."""
    if ids.dtype is not ID_TYPE:
        ids = ids.astype(ID_TYPE, casting="no")
    cdef Py_buffer view
    cdef Buffer buffer = Buffer(NULL, 0)
    cdef u8* end
    PyObject_GetBuffer(ids, &view, PyBUF_SIMPLE)
    try:
        (<u8*>reserve(&buffer, 2 * view.len))[0] = c"["
        end = write_ids(<const u32*>view.buf, view.len // sizeof(u32), buffer.data + 1)
        if end == NULL:
            raise ValueError("an id has more than seven digits")
        end -= view.len > 0
        end[0] = c"]"
        return buffer.data[:end + 1 - buffer.data]
    finally:
        free(buffer.data)
        PyBuffer_Release(&view)
