# JSON to Python's values and back, for documents that are mostly long strings, as chats are. Both directions give
# None for whatever is unusual or wrong, and leave it to a general library, which also words the error.

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport isfinite
from libc.string cimport memcmp, memcpy

from binding.literals cimport read_escape
from binding.strings cimport Chars, chars_of, decode_utf8, to_str, to_utf8
from core.buffers cimport Buffer, copy_chunks, release, reserve
from core.tables cimport MIX_A
from core.text cimport Text
from core.types cimport u8, u32
from simd.simd cimport load64, simd, write_char

cimport cython

cdef enum:
    DEEPEST_JSON = 64
    # A primitive that is given a text may read this far past it.
    OVERREAD = 64
    # Below this many bytes, Python's own decoder is the faster.
    SHORT_STRING = 48
    WORD_SLOTS = 256
    SPARE_BYTES = 1 << 16

# For `find_in_set`: the quote, the backslash and the control characters.
cdef const u8* NEEDS_ESCAPE = (
    b"\1\1\3\1\1\1\1\1\1\1\1\1\5\1\1\1" b"\1\1\2\0\0\4\0\0\0\0\0\0\0\0\0\0"
)


class Unusual(ValueError):
    pass


@cython.final
cdef class JsonBuffers:
    cdef Buffer text
    cdef Buffer source
    cdef Buffer chars

    def __dealloc__(self):
        self.trim(0)

    cdef void trim(self, size_t above) noexcept:
        release(&self.text, sizeof(Buffer), above)
        release(&self.source, sizeof(Buffer), above)
        release(&self.chars, sizeof(Buffer), above)


# A chat reads and writes many short documents, which would otherwise each allocate their own.
cdef JsonBuffers spare_buffers = None


cdef JsonBuffers take_buffers():
    global spare_buffers
    taken, spare_buffers = spare_buffers, None
    return JsonBuffers() if taken is None else taken


cdef void spare(JsonBuffers buffers) noexcept:
    global spare_buffers
    buffers.trim(SPARE_BYTES)
    spare_buffers = buffers


cdef inline size_t word_slot(const u8* word, size_t size) noexcept nogil:
    return ((load64(word) << 8 * (8 - min(size, <size_t>8))) + size) * MIX_A >> 56


# The keys and roles that every chat repeats, which need not be made and hashed again.
cdef list usual_words = [None] * WORD_SLOTS
for _word in (
    "id", "name", "input", "arguments", "function", "tool_call_id", "tool_calls", "tool_use_id", "tool_use",
    "tool_result", "tool", "text", "type", "assistant", "user", "content", "role"
):
    usual_words[word_slot(_word.encode().ljust(8), len(_word))] = _word


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class JsonReader:
    # The text is followed by OVERREAD bytes, of which the first is zero.
    cdef const u8* at
    cdef const u8* end
    cdef size_t values_left
    cdef JsonBuffers buffers
    cdef str unread, undecoded

    def __cinit__(self):
        self.buffers = take_buffers()

    def __dealloc__(self):
        spare(self.buffers)

    cdef inline u8 next_byte(self) noexcept:
        while self.at[0] in b" \n\r\t":
            self.at += 1
        return self.at[0]

    cdef inline bint takes(self, u8 byte) noexcept:
        cdef bint found = self.next_byte() == byte
        self.at += found
        return found

    cdef object value(self, int depth):
        cdef u8 first = self.next_byte()
        if self.values_left == 0 or depth > DEEPEST_JSON:
            raise Unusual
        self.values_left -= 1
        if self.takes(c'"'):
            return self.string()
        if self.takes(c"{"):
            return self.members(depth + 1)
        if self.takes(c"["):
            return self.items(depth + 1)
        if first == c"-" or c"0" <= first <= c"9":
            return self.number()
        if memcmp(self.at, b"false", 5) == 0:
            self.at += 5
            return False
        if memcmp(self.at, b"true" if first == c"t" else b"null", 4):
            raise Unusual
        self.at += 4
        return True if first == c"t" else None

    cdef dict members(self, int depth):
        cdef dict members = {}
        if self.takes(c"}"):
            return members
        while self.takes(c'"'):
            key = self.string()
            if not self.takes(c":"):
                break
            if depth == 1 and key in members:
                # An earlier value that stays bytes would never be checked.
                break
            if depth == 1 and self.next_byte() == c"[" and key == self.unread:
                members[key] = self.unread_list()
            elif depth == 1 and key == self.undecoded and self.takes(c'"'):
                text = self.unescaped()
                members[key] = PyBytes_FromStringAndSize(<const char*>text.data, text.size)
            else:
                members[key] = self.value(depth)
            if self.takes(c"}"):
                return members
            if not self.takes(c","):
                break
        raise Unusual

    cdef list items(self, int depth):
        cdef list items = []
        if self.takes(c"]"):
            return items
        while True:
            items.append(self.value(depth))
            if self.takes(c"]"):
                return items
            if not self.takes(c","):
                raise Unusual

    cdef bytes unread_list(self):
        """Only its brackets and quotes are looked at."""
        cdef const u8* start = self.at
        cdef const u8* at = start
        cdef size_t depth = 0
        while at < self.end:
            depth += (at[0] == c"[") - (at[0] == c"]")
            if depth == 0:
                self.at = at + 1
                return PyBytes_FromStringAndSize(<const char*>start, self.at - start)
            if at[0] == c'"':
                at += 1
                while at < self.end and at[0] != c'"':
                    at += 2 if at[0] == c"\\" else 1 + simd.find_in_set(at + 1, self.end - at - 1, NEEDS_ESCAPE)
            at += 1
        raise Unusual

    cdef inline size_t digits(self) noexcept:
        cdef const u8* start = self.at
        while c"0" <= self.at[0] <= c"9":
            self.at += 1
        return self.at - start

    cdef object number(self):
        cdef const u8* start = self.at
        self.at += self.at[0] == c"-"
        cdef bint starts_with_zero = self.at[0] == c"0"
        cdef size_t whole = self.digits()
        cdef const u8* after_whole = self.at
        if not 0 < whole <= (1 if starts_with_zero else 18):
            raise Unusual
        if self.at[0] == c".":
            self.at += 1
            if not self.digits():
                raise Unusual
        if self.at[0] | 32 == c"e":
            self.at += 1 + (self.at[1] in b"+-")
            self.digits()
        spelled = PyBytes_FromStringAndSize(<const char*>start, self.at - start)
        if self.at == after_whole:
            return int(spelled)
        cdef double number = float(spelled)
        if not isfinite(number):
            raise Unusual
        return number

    cdef str string(self):
        """From after the opening quote."""
        cdef const u8* at = self.at
        cdef size_t run = simd.find_in_set(at, min(self.end - at, SHORT_STRING), NEEDS_ESCAPE)
        if run < SHORT_STRING and at[run] == c'"':
            self.at = at + run + 1
            word = <str>usual_words[word_slot(at, run)] if run else ""
            if word is not None and <size_t>len(word) == run and memcmp(chars_of(word).data, at, run) == 0:
                return word
            return decode_utf8(Text(at, run, NULL), NULL)
        return to_str(self.unescaped(), NULL, &self.buffers.chars)

    cdef Text unescaped(self) except *:
        """From after the opening quote."""
        cdef const u8* at = self.at
        cdef size_t run
        cdef u32 char = 0
        cdef u8* start = <u8*>reserve(&self.buffers.text, self.end - at + OVERREAD)
        cdef u8* out = start
        while True:
            at += simd.unescape(at, &out)
            if at[0] >= 32 and at[0] not in b'"\\':
                run = simd.find_in_set(at, self.end - at, NEEDS_ESCAPE)
                copy_chunks(out, at, run)
                at, out = at + run, out + run
            if at[0] != c"\\":
                break
            while at[0] == c"\\":
                if at[1] == c"n" or at[1] == c'"' or at[1] == c"\\":
                    out[0] = c"\n" if at[1] == c"n" else at[1]
                    at, out = at + 2, out + 1
                else:
                    at += read_escape(at, self.end, &char)
                    out += write_char(out, char)
        if at[0] != c'"':
            raise Unusual
        self.at = at + 1
        return Text(start, out - start, NULL)


def read_json_object(source, size_t most_values, str unread=None, str undecoded=None):
    """A dict from bytes or a str. Two of its members may stay bytes, which are not checked.

    Those are the list that is named `unread`, as JSON, and the string that is named `undecoded`, as UTF-8.
    """
    cdef JsonReader reader = JsonReader.__new__(JsonReader)
    cdef Text text
    reader.unread, reader.undecoded = unread, undecoded
    try:
        if type(source) is str:
            to_utf8(chars_of(source), &reader.buffers.source, &text)
        else:
            text.size = len(<bytes?>source)
            memcpy(reserve(&reader.buffers.source, text.size), <const char*>source, text.size)
        reader.at = <u8*>reserve(&reader.buffers.source, text.size + OVERREAD)
        reader.end, reader.values_left = reader.at + text.size, most_values
        reader.buffers.source.data[text.size] = 0
        if not reader.takes(c"{"):
            return None
        members = reader.members(1)
    except ValueError:
        return None
    reader.next_byte()
    return members if reader.at == reader.end else None


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class JsonWriter:
    cdef size_t size
    cdef size_t most
    cdef JsonBuffers buffers

    def __cinit__(self):
        self.buffers = take_buffers()

    def __dealloc__(self):
        spare(self.buffers)

    cdef inline u8* room(self, size_t size) except NULL:
        if self.size + size > self.most:
            raise Unusual
        return <u8*>reserve(&self.buffers.text, self.size + size + 8) + self.size

    cdef inline int put(self, const char* text, size_t size) except -1:
        memcpy(self.room(size), text, size)
        self.size += size
        return 0

    cdef int value(self, value, int depth) except -1:
        cdef size_t count = 0
        if type(value) is str:
            return self.string(<str>value)
        if depth > DEEPEST_JSON:
            raise Unusual
        if type(value) is dict:
            self.put("{", 1)
            for key, item in (<dict>value).items():
                if type(key) is not str:
                    raise Unusual
                if count:
                    self.put(", ", 2)
                self.string(<str>key)
                self.put(": ", 2)
                self.value(item, depth + 1)
                count += 1
            return self.put("}", 1)
        if type(value) is list:
            self.put("[", 1)
            for item in <list>value:
                if count:
                    self.put(", ", 2)
                self.value(item, depth + 1)
                count += 1
            return self.put("]", 1)
        if value is None or type(value) is bool:
            spelled = "null" if value is None else "true" if value else "false"
        elif type(value) is int and value.bit_length() < 64 or type(value) is float and isfinite(value):
            spelled = repr(value)
        else:
            raise Unusual
        return self.put(<const char*>chars_of(spelled).data, len(spelled))

    cdef int string(self, str string) except -1:
        cdef const u8* short_escapes = b"uuuuuuuubtnufruuuuuuuuuuuuuuuuuu"
        cdef const u8* hex_digits = b"0123456789abcdef"
        cdef Text text
        cdef size_t at = 0, run
        cdef u8* out
        cdef u8 byte
        cdef Chars chars = chars_of(string)
        out = self.room(chars.count + 2)
        out[0], self.size = c'"', self.size + 1
        if chars.width == 0 and chars.count < SHORT_STRING:
            text.data = <const u8*>chars.data
            while text.data[at] >= 32 and text.data[at] not in b'"\\':
                out[at + 1], at = text.data[at], at + 1
            if at == chars.count:
                out[at + 1], self.size = c'"', self.size + at + 1
                return 0
            at = 0
        to_utf8(chars, &self.buffers.source, &text)
        while True:
            run = simd.find_in_set(text.data + at, text.size - at, NEEDS_ESCAPE)
            out = self.room(run)
            copy_chunks(out, text.data + at, run)
            out, at, self.size = out + run, at + run, self.size + run
            if at == text.size:
                return self.put('"', 1)
            byte = text.data[at]
            out[0], out[1] = c"\\", short_escapes[byte] if byte < 32 else byte
            if out[1] == c"u":
                out[2], out[3], out[4], out[5] = c"0", c"0", hex_digits[byte >> 4], hex_digits[byte & 15]
            at, self.size = at + 1, self.size + (6 if out[1] == c"u" else 2)


def write_json(value, size_t most_bytes):
    """As `json.dumps(value, ensure_ascii=False)`. Its time is in proportion to `most_bytes`, at worst."""
    cdef JsonWriter writer = JsonWriter.__new__(JsonWriter)
    writer.most = most_bytes
    try:
        writer.value(value, 0)
    except ValueError:
        return None
    return to_str(Text(writer.buffers.text.data, writer.size, NULL), NULL, &writer.buffers.chars)


def are_strings_under(list objects, tuple keys):
    """Whether each is a dict of just these keys, in this order, and with strings as its values."""
    cdef Py_ssize_t at
    for members in objects:
        if type(members) is not dict or len(<dict>members) != len(keys):
            return False
        at = 0
        for key, value in (<dict>members).items():
            if type(value) is not str or key is not keys[at] and key != keys[at]:
                return False
            at += 1
    return True


def length_of_strings(list strings):
    """Their characters together, or -1 unless each is exactly a str."""
    cdef Py_ssize_t length = 0
    for string in strings:
        if type(string) is not str:
            return -1
        length += len(<str>string)
    return length
