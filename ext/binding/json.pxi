# Ids to JSON.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.ref cimport Py_XDECREF, PyObject
from libc.string cimport memcpy

from core.types cimport u8, u32, u64
from simd.simd cimport load64, rarely, store64

cdef extern from "Python.h":
    PyObject* new_bytes "PyBytes_FromStringAndSize"(const char* data, Py_ssize_t size) except NULL
    char* bytes_of "PyBytes_AS_STRING"(PyObject* written)
    int resize_bytes "_PyBytes_Resize"(PyObject** written, Py_ssize_t size) except -1


cdef enum:
    # More than any common vocabulary has.
    SPELLED_IDS = 1 << 19
    # Of an id with its comma: the most for one of those, and for any other.
    SPELLED_BYTES = 7
    LONGEST_ID_BYTES = 11

# For each id that has been written before: its digits and a comma, and their number in the top byte.
cdef u64 id_spellings[SPELLED_IDS]


cdef size_t write_id(u32 id, u8* out) noexcept:
    cdef size_t at, size = 2
    cdef u32 rest = id
    while rest > 9:
        rest, size = rest // 10, size + 1
    for at in range(size - 1):
        out[size - 2 - at], id = c"0" + id % 10, id // 10
    out[size - 1] = c","
    return size


cdef u8* write_ids(const u32* ids, size_t count, u8* out) noexcept:
    """Each id and a comma; NULL if one is past the table. May write eight bytes more."""
    cdef size_t index, size
    cdef u64 spelling
    for index in range(count):
        if rarely(ids[index] >= SPELLED_IDS):
            return NULL
        spelling = id_spellings[ids[index]]
        if rarely(spelling == 0):
            store64(out, 0)
            size = write_id(ids[index], out)
            spelling = id_spellings[ids[index]] = load64(out) | size << 56
        store64(out, spelling)
        out += spelling >> 56
    return out


def ids_to_json(ids, bytes before=b"", bytes after=b""):
    """A JSON array from an array of uint32. What goes around it is given too, so that it is never copied."""
    if ids.dtype is not ID_TYPE:
        ids = ids.astype(ID_TYPE, casting="no")
    cdef Py_buffer view
    cdef PyObject* written = NULL
    cdef size_t index, count, start = len(before) + 1
    cdef u8* out
    cdef u8* end
    PyObject_GetBuffer(ids, &view, PyBUF_SIMPLE)
    try:
        count = view.len // sizeof(u32)
        written = new_bytes(NULL, start + SPELLED_BYTES * count + len(after) + 8)
        out = <u8*>bytes_of(written)
        end = write_ids(<const u32*>view.buf, count, out + start)
        if end == NULL:
            resize_bytes(&written, start + LONGEST_ID_BYTES * count + len(after) + 8)
            out = <u8*>bytes_of(written)
            end = out + start
            for index in range(count):
                end += write_id((<const u32*>view.buf)[index], end)
        end -= count > 0
        memcpy(out, <const char*>before, len(before))
        out[start - 1], end[0] = c"[", c"]"
        memcpy(end + 1, <const char*>after, len(after))
        resize_bytes(&written, end + 1 + len(after) - out)
        return <object>written
    finally:
        Py_XDECREF(written)
        PyBuffer_Release(&view)
