# Ids to JSON.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.ref cimport Py_XDECREF, PyObject
from libc.stdio cimport sprintf
from libc.string cimport memcpy

from core.types cimport u8, u32
from simd.simd cimport simd, store32

cdef extern from "Python.h":
    PyObject* new_bytes "PyBytes_FromStringAndSize"(const char* data, Py_ssize_t size) except NULL
    char* bytes_of "PyBytes_AS_STRING"(PyObject* written)
    int resize_bytes "_PyBytes_Resize"(PyObject** written, Py_ssize_t size) except -1


cdef struct Digits:
    u32 text
    u32 size


# An id's thousands; then its last three digits and a comma, and again for an id that has no thousands.
cdef Digits THOUSANDS[10000]
cdef Digits UNITS[2000]


cdef Digits spell_digits(u32 value, u32 least, bint has_comma) noexcept nogil:
    cdef Digits digits = Digits(c"," * has_comma, has_comma)
    while value or digits.size < least + has_comma:
        digits, value = Digits(digits.text << 8 | c"0" + value % 10, digits.size + 1), value // 10
    return digits


cdef void fill_digits() noexcept nogil:
    cdef u32 value
    for value in range(10000):
        THOUSANDS[value] = spell_digits(value, 0, False)
    for value in range(1000):
        UNITS[value], UNITS[1000 + value] = spell_digits(value, 3, True), spell_digits(value, 1, True)


fill_digits()


cdef u8* write_ids(const u32* ids, size_t count, u8* out) noexcept nogil:
    """Each id and a comma; NULL if one has more than seven digits."""
    cdef size_t index, id, thousands
    cdef Digits first, last
    for index in range(simd.write_ids(ids, count, &out), count):
        id = ids[index]
        if id > 9999999:
            return NULL
        thousands = <u32>id // 1000U
        first, last = THOUSANDS[thousands], UNITS[id - 1000 * (thousands - (id < 1000))]
        store32(out, first.text)
        store32(out + first.size, last.text)
        out += first.size + last.size
    return out


cdef u8* write_long_ids(const u32* ids, size_t count, u8* out) noexcept nogil:
    """No vocabulary has such ids, but a request may ask for its own to be passed through."""
    cdef size_t index
    for index in range(count):
        out += sprintf(<char*>out, "%u,", ids[index])
    return out


def ids_to_json(ids, bytes before=b"", bytes after=b""):
    """A JSON array from an array of uint32. What goes around it is given too, so that it is never copied."""
    if ids.dtype is not ID_TYPE:
        ids = ids.astype(ID_TYPE, casting="no")
    cdef Py_buffer view
    cdef PyObject* written = NULL
    cdef size_t count, start = len(before) + 1
    cdef u8* out
    cdef u8* end
    PyObject_GetBuffer(ids, &view, PyBUF_SIMPLE)
    try:
        count = view.len // sizeof(u32)
        written = new_bytes(NULL, start + 8 * count + len(after) + 32)
        out = <u8*>bytes_of(written)
        end = write_ids(<const u32*>view.buf, count, out + start)
        if end == NULL:
            resize_bytes(&written, start + 11 * count + len(after) + 8)
            out = <u8*>bytes_of(written)
            end = write_long_ids(<const u32*>view.buf, count, out + start)
        end -= count > 0
        memcpy(out, <const char*>before, len(before))
        out[start - 1], end[0] = c"[", c"]"
        memcpy(end + 1, <const char*>after, len(after))
        resize_bytes(&written, end + 1 + len(after) - out)
        return <object>written
    finally:
        Py_XDECREF(written)
        PyBuffer_Release(&view)
