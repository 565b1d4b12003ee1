# A vocabulary's strings in bulk, for the readers and the compiler. Uses compile/tables.pxi and Scratch.

from cpython.bytes cimport PyBytes_AsStringAndSize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.string cimport memchr, memcpy

from core.buffers cimport reserve
from core.byte_alphabet cimport byte_of_char, char_of_byte
from core.tables cimport Strings, WordTable, find_word, string_at
from core.text cimport Text, char_at, char_end, part, starts_with
from core.types cimport u8, u32

cimport core.codes as codes

from numpy import empty, full


cdef Text utf8_of(string) except *:
    cdef const char* data = ""
    cdef Py_ssize_t size = 0
    if isinstance(string, str):
        data = PyUnicode_AsUTF8AndSize(string, &size)
    elif string is not None:
        PyBytes_AsStringAndSize(string, <char**>&data, &size)
    return Text(<const u8*>data, size, NULL)


def pack_strings(list strings not None):
    """The offsets of some strings, and their bytes with SLACK after them."""
    result = empty(len(strings) + 1, ID_TYPE)
    cdef u32[::1] offsets = result
    cdef size_t index, size = 0, count = len(strings)
    for index in range(count):
        offsets[index] = size
        size += utf8_of(strings[index]).size
    if size >> 32:
        raise OverflowError("strings may take at most 4 GiB")
    offsets[count] = size
    cdef bytearray data = bytearray(size + codes.SLACK)
    for index in range(count):
        memcpy(<char*>data + offsets[index], utf8_of(strings[index]).data, offsets[index + 1] - offsets[index])
    return result, bytes(data)


def byte_alphabet():
    return "".join([chr(char_of_byte(byte)) for byte in range(256)])


def unspell_strings(const u32[::1] offsets, const u8[::1] data):
    """The bytes that ByteLevel spells as each string, and whether it does. If not, the string stays as it is."""
    cdef Strings names = strings_of(offsets, data)
    cdef bytearray memory = bytearray(data.shape[0])
    cdef u8* out = <u8*><char*>memory
    results = empty(names.count + 1, ID_TYPE), empty(names.count, "u1")
    cdef u32[::1] starts = results[0]
    cdef u8[::1] spelled = results[1]
    cdef size_t index, at, size = 0
    cdef Text name
    for index in range(names.count):
        name, starts[index], at = string_at(&names, index), size, 0
        while at < name.size and byte_of_char(char_at(name.data + at)) >= 0:
            out[size] = byte_of_char(char_at(name.data + at))
            size, at = size + 1, char_end(name, at)
        spelled[index] = at == name.size
        if at < name.size:
            memcpy(out + starts[index], name.data, name.size)
            size = starts[index] + name.size
    starts[names.count] = size
    return results[0], out[:size] + bytes(codes.SLACK), results[1].view("?")


cdef u32 find_copy(const WordTable* table, Text first, Text second, Scratch scratch) except? 0:
    """The id of two texts joined. Looking up needs the spare bytes that a buffer has."""
    cdef u8* joined = <u8*>reserve(&scratch.encoding.input.data, first.size + second.size)
    memcpy(joined, first.data, first.size)
    memcpy(joined + first.size, second.data, second.size)
    return find_word(table, Text(joined, first.size + second.size, NULL)) & codes.NO_ID


def find_pairs(const u32[::1] offsets, const u8[::1] data, const u32[::1] slots, list merges not None):
    """Two ids for each merge that is a pair of strings or has one space between them, and else NO_ID."""
    cdef WordTable table = WordTable(&slots[0], slots.shape[0], strings_of(offsets, data))
    cdef Scratch scratch = Scratch()
    cdef Text left, right, nothing = utf8_of(None), header = utf8_of(b"#version")
    cdef const u8* space
    cdef size_t index
    result = full(2 * len(merges), codes.NO_ID, ID_TYPE)
    cdef u32[::1] ids = result
    for index, merge in enumerate(merges):
        if isinstance(merge, str):
            left = utf8_of(merge)
            space = <const u8*>memchr(left.data, c" ", left.size)
            if space == NULL or starts_with(left, header):
                break
            left, right = part(left, 0, space - left.data), part(left, space - left.data + 1, left.size)
            if memchr(right.data, c" ", right.size):
                break
        elif isinstance(merge, (list, tuple)) and len(merge) == 2 and type(merge[0]) is type(merge[1]) is str:
            left, right = utf8_of(merge[0]), utf8_of(merge[1])
        else:
            break
        ids[2 * index] = find_copy(&table, left, nothing, scratch)
        ids[2 * index + 1] = find_copy(&table, right, nothing, scratch)
    return result


def find_merged(const u32[::1] offsets, const u8[::1] data, const u32[::1] slots, const u32[::1] pairs, size_t skipped):
    """For each pair of ids, the id of their strings joined, less the start of the second; or NO_ID."""
    cdef WordTable table = WordTable(&slots[0], slots.shape[0], strings_of(offsets, data))
    cdef Scratch scratch = Scratch()
    cdef size_t index
    cdef Text left, right
    result = empty(pairs.shape[0] // 2, ID_TYPE)
    cdef u32[::1] ids = result
    for index in range(<size_t>ids.shape[0]):
        left, right = string_at(&table.words, pairs[2 * index]), string_at(&table.words, pairs[2 * index + 1])
        ids[index] = find_copy(&table, left, part(right, min(skipped, right.size), right.size), scratch)
    return result
