# Arrays of ids, to Python and from it. Uses slabs.pxi.

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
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
cdef object ARRAY_TYPE = ndarray


cdef object shape_of(size_t count, bint in_pairs):
    if in_pairs:
        return count // 2, 2
    return count


cdef object heap_array(size_t count, u32** values, bint in_pairs=False):
    cdef Py_buffer view
    array = empty(shape_of(count, in_pairs), ID_TYPE)
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    values[0] = <u32*>view.buf
    PyBuffer_Release(&view)
    return array


cdef object result_array(size_t count, u32** values, bint in_pairs=False):
    """One that the caller may keep. `values` gets the place to fill."""
    cdef SlabMemory memory = cut_from_slab(count * sizeof(u32))
    if memory is not None:
        values[0] = <u32*>(memory.slab.data + memory.start)
        return ARRAY_TYPE(shape_of(count, in_pairs), ID_TYPE, memory)
    array = heap_array(count, values, in_pairs)
    watch_array(array, count * sizeof(u32))
    return array


cdef object new_array(const void* values, size_t count, bint is_result=True):
    cdef u32* copy
    array = result_array(count, &copy) if is_result else heap_array(count, &copy)
    if count:
        memcpy(copy, values, count * sizeof(u32))
    return array


def join_arrays(list pieces not None):
    """One flat array of some contiguous arrays of 32-bit values, and of pairs: a value, and how many of it."""
    cdef tuple fixed = tuple(pieces)
    cdef size_t at, size, count = 0
    cdef u32 value
    cdef u32* values
    cdef Py_buffer view
    for piece in fixed:
        count += <u32>(<tuple>piece)[1] if type(piece) is tuple else <size_t>piece.size
    joined = result_array(count, &values)
    for piece in fixed:
        if type(piece) is tuple:
            value, size = piece
            size = min(size, count)
            for at in range(size):
                values[at] = value
        else:
            PyObject_GetBuffer(piece, &view, PyBUF_SIMPLE)
            size = min(view.len // sizeof(u32), count)
            if size:
                memcpy(values, view.buf, size * sizeof(u32))
            PyBuffer_Release(&view)
        values, count = values + size, count - size
    return joined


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


cdef object array_from(Buffer* buffer, size_t count, bint is_result=True):
    """May leave the buffer empty."""
    if count < UNCOPIED_VALUES:
        return new_array(buffer.data, count, is_result)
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
