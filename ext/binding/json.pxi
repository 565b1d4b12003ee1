# Ids to JSON.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer

from core.buffers cimport Buffer, release, reserve
from core.types cimport u8, u32, u64
from simd.simd cimport lowest_bit, store64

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
        release(&buffer, sizeof(Buffer), 0)
        PyBuffer_Release(&view)
