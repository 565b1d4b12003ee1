# Integer types, the CPU primitives, and growable buffers.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, qsort, realloc
from libc.string cimport memchr, memcmp, memcpy, memmove, memset
from posix.mman cimport MAP_ANON, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, madvise, mmap, munmap

ctypedef uint8_t u8
ctypedef uint16_t u16
ctypedef uint32_t u32
ctypedef uint64_t u64

cdef extern from "simd.h" nogil:
    ctypedef struct Key "tm_key":
        u64 low
        u64 high

    ctypedef struct Line "tm_line":
        Key keys[2]
        u32 values[2][4]

    ctypedef struct Simd "tm_simd":
        const char* name
        void (*translate)(const u8*, size_t, const u8*, u8*, u64*) noexcept nogil
        void (*bit_planes)(const u8*, size_t, u64*) noexcept nogil
        size_t (*bit_positions)(const u64*, size_t, u32*) noexcept nogil
        size_t (*find_in_set)(const u8*, size_t, const u8*) noexcept nogil
        void (*row_minima)(const u32*, const u32*, size_t, size_t, u32*) noexcept nogil
        void (*place_keys)(const u8*, const u32*, const u32*, size_t, u32, Key*, u32*) noexcept nogil
        size_t (*join_values)(const Line*, const Key*, const u32*, size_t, u32*, u32*) noexcept nogil
        u8* (*encode_bmp)(const u16*, size_t, u8*) noexcept nogil
        size_t (*decode_bmp)(const u8*, size_t, u16*) noexcept nogil

    enum:
        KEY_RUN "TM_KEY_RUN"

    const size_t NOT_BMP "TM_NOT_BMP"
    const u8* PADDING "tm_padding"
    Key key_of "tm_key_of"(const u8* word, u32 size)
    const Simd* simd_tier "tm_tier"(size_t index)
    u64 load64 "tm_load64"(const void* at)
    u16 load16 "tm_load16"(const void* at)
    void store64 "tm_store64"(void* at, u64 value)
    void store32 "tm_store32"(void* at, u32 value)
    size_t write_char "tm_write_char"(u8* out, u32 char)
    u64 fold "tm_fold"(u64 a, u64 b)
    int lowest_bit "__builtin_ctzll"(u64 mask)
    void prefetch "__builtin_prefetch"(const void* at)

cdef extern from "<sys/mman.h>" nogil:
    """
    #ifndef MADV_HUGEPAGE
    #define MADV_HUGEPAGE MADV_NORMAL
    #endif
    """
    int MADV_HUGEPAGE

cdef const Simd* simd

cdef enum:
    # Kernels read and write whole vectors, so every buffer has this many spare bytes after its end.
    SLACK = 192
    HUGE_PAGE = 1 << 21
    # Positions in a text are 32 bits.
    MAX_TEXT_BYTES = 0x7FFFFFFF
    ID_BITS = 21
    NO_ID = (1 << 21) - 1


cdef struct Buffer:
    u8* data
    size_t capacity


cdef int refuse_text(const char* reason) except -1 with gil:
    raise InputError(reason.decode(), "text")


cdef int out_of_memory() except -1 with gil:
    raise MemoryError


cdef int grow(Buffer* buffer, size_t size) except -1 nogil:
    cdef size_t capacity = max(size, buffer.capacity + buffer.capacity // 2) + 64
    cdef u8* data = <u8*>realloc(buffer.data, capacity + SLACK)
    if data == NULL:
        out_of_memory()
    buffer.data = data
    buffer.capacity = capacity
    if capacity > 2 * HUGE_PAGE:
        # From the first page, so that the mapping stays in one part and can be grown without a copy.
        madvise(<void*>(<size_t>data & ~<size_t>4095), capacity + SLACK + (<size_t>data & 4095), MADV_HUGEPAGE)
    return 0


cdef inline void* reserve(Buffer* buffer, size_t size) except NULL nogil:
    """Room for `size` bytes. The contents stay, but may move."""
    if size >= buffer.capacity:
        grow(buffer, size)
    return buffer.data


cdef void release(void* group, size_t group_size, size_t above) noexcept nogil:
    """Frees the buffers larger than `above` in a struct or array that holds only buffers."""
    cdef Buffer* buffers = <Buffer*>group
    cdef size_t i
    for i in range(group_size // sizeof(Buffer)):
        if buffers[i].capacity > above:
            free(buffers[i].data)
            buffers[i] = Buffer(NULL, 0)


cdef inline void copy_chunks(void* target, const void* source, size_t size) noexcept nogil:
    """A memcpy for short runs that may overshoot by 32 bytes on both sides."""
    cdef size_t at = 32
    memcpy(target, source, 32)
    while at < size:
        memcpy(<u8*>target + at, <const u8*>source + at, 32)
        at += 32
