# A growing list of ids.

from core.buffers cimport Buffer, copy_chunks, reserve
from core.types cimport u32


cdef struct Ids:
    Buffer* buffer
    size_t count


cdef struct Run:
    # Some of a list's ids.
    u32 first
    u32 count


cdef inline u32* more_ids(Ids* ids, size_t count) except NULL nogil:
    """Room for `count` ids after the present ones."""
    return <u32*>reserve(ids.buffer, (ids.count + count) * sizeof(u32)) + ids.count


cdef inline int add_ids(Ids* ids, const u32* more, size_t count) except -1 nogil:
    copy_chunks(more_ids(ids, count), more, count * sizeof(u32))
    ids.count += count
    return 0
