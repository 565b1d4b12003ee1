# Growable buffers.

from libc.stdlib cimport free, realloc
from libc.string cimport memcpy
from posix.mman cimport madvise

from core.atomics cimport add_shared, load_shared
from core.codes cimport SLACK
from core.errors cimport out_of_memory
from core.types cimport u8, u64
from simd.simd cimport rarely

cdef extern from "<sys/mman.h>" nogil:
    """
    #ifndef MADV_HUGEPAGE
    #define MADV_HUGEPAGE MADV_NORMAL
    #define MADV_NOHUGEPAGE MADV_NORMAL
    #endif
    static uint64_t tm_buffer_bytes, tm_buffer_limit = UINT64_MAX;
    """
    int MADV_HUGEPAGE
    int MADV_NOHUGEPAGE
    # The capacity of all the process's buffers, and what it may not pass.
    u64 buffer_bytes "tm_buffer_bytes"
    u64 buffer_limit "tm_buffer_limit"

cdef enum:
    HUGE_PAGE = 1 << 21
    # Positions in a text are 32 bits.
    MAX_TEXT_BYTES = 0x7FFFFFFF


cdef struct Buffer:
    u8* data
    size_t capacity


cdef inline int grow(Buffer* buffer, size_t size) except -1 nogil:
    cdef size_t capacity = max(size, buffer.capacity + buffer.capacity // 2) + 64
    cdef u64 others = load_shared(&buffer_bytes) - buffer.capacity
    if others + size + 64 > buffer_limit:
        out_of_memory()
    # Near the limit, leave some room for the other buffers.
    capacity = min(capacity, size + 64 + (buffer_limit - others - size - 64) // 4)
    cdef u8* data = <u8*>realloc(buffer.data, capacity + SLACK)
    if data == NULL:
        out_of_memory()
    add_shared(&buffer_bytes, capacity - buffer.capacity)
    buffer.data = data
    buffer.capacity = capacity
    if capacity > 2 * HUGE_PAGE:
        # From the first page, so that the mapping stays in one part and can be grown without a copy.
        madvise(<void*>(<size_t>data & ~<size_t>4095), capacity + SLACK + (<size_t>data & 4095), MADV_HUGEPAGE)
    return 0


cdef inline void* reserve(Buffer* buffer, size_t size) except NULL nogil:
    """Room for `size` bytes. The contents stay, but may move."""
    if rarely(size >= buffer.capacity):
        grow(buffer, size)
    return buffer.data


cdef inline void* detach(Buffer* buffer) noexcept nogil:
    """Empties a buffer, and returns its memory for the caller to free."""
    cdef void* data = buffer.data
    add_shared(&buffer_bytes, -buffer.capacity)
    buffer[0] = Buffer(NULL, 0)
    return data


cdef inline void release(void* group, size_t group_size, size_t above) noexcept nogil:
    """Frees the buffers larger than `above` in a struct or array that holds only buffers."""
    cdef Buffer* buffers = <Buffer*>group
    cdef size_t i
    for i in range(group_size // sizeof(Buffer)):
        if buffers[i].capacity > above:
            free(detach(buffers + i))


cdef inline void copy_chunks(void* target, const void* source, size_t size) noexcept nogil:
    """A memcpy for short runs that may overshoot by 32 bytes on both sides."""
    cdef size_t at = 32
    memcpy(target, source, 32)
    while at < size:
        memcpy(<u8*>target + at, <const u8*>source + at, 32)
        at += 32
