# One string out of a line of JSON. The whole line is checked, and strings are unescaped where they lie.
# A line feed follows the line and ends every scan.

from libc.string cimport memcmp, memcpy, memmove

from core.text cimport Text
from core.types cimport u8, u32
from simd.simd cimport simd, write_char

cdef enum:
    DEEPEST_JSON = 1000


cdef enum Fault:
    NO_FAULT
    NOT_UTF8
    NOT_JSON
    NOT_OBJECT
    NO_FIELD
    NOT_STRING
    LONE_SURROGATE


cdef struct JsonLine:
    u8* at
    const u8* end
    Text field
    # The field's value, or why there is none yet.
    Text value
    Fault fault
    # The string last read.
    Text string
    bint has_surrogate


cdef inline u8 peek(JsonLine* line) noexcept nogil:
    while line.at[0] in b" \t\r":
        line.at += 1
    return line.at[0]


cdef inline bint take(JsonLine* line, u8 byte) noexcept nogil:
    if peek(line) != byte:
        return False
    line.at += 1
    return True


cdef inline int hex_unit(const u8* digits) noexcept nogil:
    """-1 unless there are four hex digits."""
    cdef int unit = 0, index
    for index in range(4):
        if c"0" <= digits[index] <= c"9":
            unit = unit << 4 | digits[index] - c"0"
        elif c"a" <= digits[index] | 32 <= c"f":
            unit = unit << 4 | (digits[index] | 32) - c"a" + 10
        else:
            return -1
    return unit


cdef inline int read_escape(JsonLine* line) noexcept nogil:
    """The code point of the escape at hand, or -1."""
    cdef u8 letter = line.at[1]
    cdef int unit, low
    line.at += 2
    if letter == c"n":
        return 10
    if letter in b'"\\/':
        return letter
    if letter != c"u":
        return 9 if letter == c"t" else 13 if letter == c"r" else 8 if letter == c"b" else 12 if letter == c"f" else -1
    unit = hex_unit(line.at)
    line.at += 4
    if unit >> 10 == 0xD800 >> 10 and line.at[0] == c"\\" and line.at[1] == c"u":
        low = hex_unit(line.at + 2)
        if low >> 10 == 0xDC00 >> 10:
            line.at += 6
            return 0x10000 + ((unit & 1023) << 10 | low & 1023)
    line.has_surrogate |= unit >> 11 == 0xD800 >> 11
    return unit


cdef inline bint read_string(JsonLine* line) noexcept nogil:
    # For find_in_set: control characters, the quote and the backslash.
    cdef const u8* stops = b"\1\1\3\1\1\1\1\1\1\1\1\1\5\1\1\1\1\1\2\0\0\4\0\0\0\0\0\0\0\0\0\0"
    cdef u8 spelled[4]
    cdef size_t size
    cdef int code
    if not take(line, c'"'):
        return False
    cdef u8* out = line.at
    line.string.data, line.has_surrogate = out, False
    while True:
        if line.at[0] != c"\\":
            size = simd.find_in_set(line.at, line.end - line.at, stops)
            if out != line.at:
                memmove(out, line.at, size)
            out += size
            line.at += size
            if line.at[0] != c"\\":
                break
        code = read_escape(line)
        if code < 0:
            return False
        if code < 0x80:
            out[0] = code
            out += 1
        else:
            # Such an escape has at least six bytes, so four do not reach what is still unread.
            size = write_char(spelled, <u32>code)
            memcpy(out, spelled, 4)
            out += size
    line.string.size = out - line.string.data
    return line.at[0] == c'"' and take(line, c'"')


cdef inline bint take_name(JsonLine* line, const char* name, size_t size) noexcept nogil:
    if memcmp(line.at, name, size):
        return False
    line.at += size
    return True


cdef inline bint take_digits(JsonLine* line) noexcept nogil:
    cdef const u8* start = line.at
    while c"0" <= line.at[0] <= c"9":
        line.at += 1
    return line.at != start


cdef inline bint read_scalar(JsonLine* line) noexcept nogil:
    """NaN and Infinity are not JSON, but Python writes them."""
    if take_name(line, "true", 4) or take_name(line, "false", 5) or take_name(line, "null", 4):
        return True
    take_name(line, "-", 1)
    if take_name(line, "NaN", 3) or take_name(line, "Infinity", 8):
        return True
    if not take_name(line, "0", 1) and not take_digits(line) or take_name(line, ".", 1) and not take_digits(line):
        return False
    if line.at[0] | 32 != c"e":
        return True
    line.at += 1 + (line.at[1] in b"+-")
    return take_digits(line)


cdef inline bint read_member(JsonLine* line, size_t depth) noexcept nogil:
    if not read_string(line) or not take(line, c":"):
        return False
    if depth > 1 or line.string.size != line.field.size or memcmp(line.string.data, line.field.data, line.field.size):
        return read_value(line, depth)
    if peek(line) != c'"':
        line.fault = NOT_STRING
        return read_value(line, depth)
    if not read_string(line):
        return False
    line.value, line.fault = line.string, LONE_SURROGATE if line.has_surrogate else NO_FAULT
    return True


cdef inline bint read_value(JsonLine* line, size_t depth) noexcept nogil:
    cdef u8 opening = peek(line), closing = opening + 2
    if opening not in b"{[":
        return read_string(line) if opening == c'"' else read_scalar(line)
    line.at += 1
    if take(line, closing):
        return True
    while depth < DEEPEST_JSON and (read_member(line, depth + 1) if opening == c"{" else read_value(line, depth + 1)):
        if not take(line, c","):
            return take(line, closing)
    return False


cdef inline Fault read_field(Text* text, Text field) noexcept nogil:
    """Turns a line into the value of its field."""
    cdef JsonLine line
    line.at, line.end, line.field, line.value = <u8*>text.data, text.data + text.size, field, text[0]
    line.string.sources = NULL
    line.fault = NO_FIELD if peek(&line) == c"{" else NOT_OBJECT
    if not read_value(&line, 0) or peek(&line) != c"\n":
        return NOT_JSON
    text[0] = line.value
    return line.fault
