# Arrays of ids, to Python and from it.

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from cpython.list cimport PyList_GET_ITEM
from cpython.long cimport PyLong_CheckExact
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

from core.buffers cimport Buffer, detach, reserve
from core.types cimport u32

cimport core.codes as codes
cimport cython

from operator import index as as_index

from numpy import dtype, empty, frombuffer, ndarray

from tokmap.errors import InputError

cdef object ID_TYPE = dtype("uint32")


cdef object new_array(const void* values, size_t count):
    cdef Py_buffer view
    array = empty(count, ID_TYPE)
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    if count:
        memcpy(view.buf, values, count * sizeof(u32))
    PyBuffer_Release(&view)
    return array


cdef enum:
    # An array of this many values takes over its buffer, which spares as much fresh memory again.
    UNCOPIED_VALUES = 1 << 19


@cython.final
cdef class ArrayMemory:
    cdef void* data
    cdef size_t size

    def __dealloc__(self):
        free(self.data)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.size, False, flags)


cdef object array_from(Buffer* buffer, size_t count):
    """May leave the buffer empty."""
    if count < UNCOPIED_VALUES:
        return new_array(buffer.data, count)
    cdef ArrayMemory memory = ArrayMemory()
    memory.data, memory.size = detach(buffer), count * sizeof(u32)
    cdef void* shrunk = realloc(memory.data, memory.size)
    if shrunk != NULL:
        memory.data = shrunk
    return frombuffer(memory, ID_TYPE)


cdef size_t read_ids(ids, Buffer* buffer) except? 0:
    cdef const u32[:] array
    cdef size_t index, count
    cdef u32* out
    cdef long value
    if type(ids) is ndarray and ids.dtype is ID_TYPE and ids.ndim == 1:
        array = ids
        count = array.shape[0]
        out = <u32*>reserve(buffer, count * sizeof(u32))
        for index in range(count):
            out[index] = array[index]
        return count
    try:
        if type(ids) is not list:
            if isinstance(ids, (str, bytes)):
                raise TypeError
            ids = list(ids.tolist() if hasattr(ids, "tolist") else ids)
        count = len(<list>ids)
        out = <u32*>reserve(buffer, count * sizeof(u32))
        for index in range(count):
            if not PyLong_CheckExact(<object>PyList_GET_ITEM(ids, index)):
                # Another kind of integer may run code that changes the list, so convert a copy first.
                if bool in map(type, ids):
                    raise TypeError
                return read_ids([int(as_index(id)) for id in tuple(ids)], buffer)
            value = <object>PyList_GET_ITEM(ids, index)
            if <unsigned long>value >= codes.NO_ID:
                raise InputError(f"id {value} is not in the vocabulary", "ids")
            out[index] = value
    except TypeError:
        raise InputError("ids must be a list of integers", "ids") from None
    except OverflowError:
        raise InputError("an id of more than 63 bits is not in the vocabulary", "ids") from None
    return count
