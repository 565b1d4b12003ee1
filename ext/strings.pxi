# Python strings to UTF-8, and ids to JSON.

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    int PyUnicode_KIND(object text)
    void* PyUnicode_DATA(object text)


cdef struct Chars:
    # The inside of a str: `count` code points of `width` bytes each. Width 0 is ASCII.
    const void* data
    size_t count
    int width


cdef Chars chars_of(str text):
    return Chars(PyUnicode_DATA(text), len(text), 0 if PyUnicode_IS_ASCII(text) else PyUnicode_KIND(text))


cdef inline u8* write_unit(u8* out, u32 unit) noexcept nogil:
    """write_char for the basic plane, without branches: scripts and spaces alternate unpredictably."""
    cdef u32 two = 0x80C0 | unit >> 6 | (unit & 63) << 8
    cdef u32 three = 0x8080E0 | unit >> 12 | (unit >> 6 & 63) << 8 | (unit & 63) << 16
    cdef u32 wide = -<u32>(unit >= 0x80), wider = -<u32>(unit >= 0x800)
    store32(out, unit ^ (unit ^ two) & wide ^ (two ^ three) & wider)
    return out + <u32>(1 - wide - wider)


cdef u8* write_units(const u16* units, size_t count, u8* out, bint* surrogates) noexcept nogil:
    cdef size_t at = 0, run, index
    cdef bint seen = False
    while at < count:
        run = simd.narrow_ascii(units + at, count - at, out)
        at += run
        out += run
        # After a long run of ASCII, this is probably a lone quote or dash.
        run = min(count - at, <size_t>(1 if run >= 8 else 16))
        for index in range(at, at + run):
            seen |= units[index] & 0xF800 == 0xD800
            out = write_unit(out, units[index])
        at += run
    surrogates[0] = seen
    return out


cdef u8* write_latin1(const u8* chars, size_t count, u8* out) noexcept nogil:
    cdef size_t at = 0, run
    cdef u64 high
    while at + 8 <= count:
        memcpy(out, chars + at, 8)
        high = load64(chars + at) & 0x8080808080808080ULL
        if high == 0:
            at, out = at + 8, out + 8
        else:
            run = lowest_bit(high) // 8
            out = write_unit(out + run, chars[at + run])
            at += run + 1
    for at in range(at, count):
        out = write_unit(out, chars[at])
    return out


cdef int to_utf8(Chars chars, Buffer* buffer, Text* text) except -1 nogil:
    """Always copies, so that the kernels may read past the end."""
    cdef u8* start = <u8*>reserve(buffer, chars.count * min(chars.width + 1, 4))
    cdef u8* out = start
    cdef bint surrogates = False
    cdef size_t at
    if chars.width == 0:
        memcpy(out, chars.data, chars.count)
        out += chars.count
    elif chars.width == 1:
        out = write_latin1(<const u8*>chars.data, chars.count, out)
    elif chars.width == 2:
        out = write_units(<const u16*>chars.data, chars.count, out, &surrogates)
    else:
        for at in range(chars.count):
            surrogates |= (<const u32*>chars.data)[at] >> 11 == 0xD800 >> 11
            out += write_char(out, (<const u32*>chars.data)[at])
    if surrogates:
        refuse_text("the text has a lone surrogate, which is not a character")
    if out - start > MAX_TEXT_BYTES:
        refuse_text("the text is longer than 2 GiB")
    text[0] = Text(start, out - start, NULL)
    return 0


# The digits of 0 to 9999, with leading zeros.
cdef u32 DIGITS[10000]


cdef void fill_digits() noexcept nogil:
    cdef u32 value
    for value in range(10000):
        DIGITS[value] = 0x30303030 | value // 1000 | value // 100 % 10 << 8 | value // 10 % 10 << 16 | value % 10 << 24


fill_digits()


def ids_to_json(const u32[::1] ids):
    """A JSON array of ids, each below ten million."""
    cdef size_t count = ids.shape[0], index, zeros
    cdef u64 digits
    cdef u32 id, highest = 0
    cdef Buffer buffer = Buffer(NULL, 0)
    cdef u8* out = <u8*>reserve(&buffer, 8 * count + 2)
    out[0] = c"["
    out += 1
    for index in range(count):
        highest = max(highest, ids[index])
        id = min(ids[index], 9999999U)
        # Seven digits and a comma, less the leading zeros.
        digits = (DIGITS[id // 10000] | <u64>DIGITS[id % 10000] << 32) >> 8 | 0x2CULL << 56
        zeros = lowest_bit(digits & 0x0F0F0F0F0F0F0F0FULL | 1ULL << 48) & 56
        store64(out, digits >> zeros)
        out += 8 - zeros // 8
    out -= count > 0
    out[0] = c"]"
    try:
        if highest > 9999999:
            raise ValueError(f"{highest} is too large for an id")
        return buffer.data[:out + 1 - buffer.data]
    finally:
        free(buffer.data)
