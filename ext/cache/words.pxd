# The private cache of words already encoded. A word has at most three places in it, so no text can make
# a lookup slow, and a lookup compares the word's bytes.

from libc.string cimport memcpy, memset
from posix.mman cimport MAP_ANON, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, madvise, mmap, munmap

from core.buffers cimport HUGE_PAGE, MADV_HUGEPAGE, copy_chunks
from core.tables cimport same_bytes
from core.text cimport Text
from core.types cimport u8, u32, u64
from simd.simd cimport Line, key_of

cdef enum:
    # Words of up to 16 bytes and 4 ids: an entry in a line of two, the newer first.
    SHORT_BYTES = 16
    SHORT_IDS = 4
    SHORT_LINES = 1 << 16
    # Other words of up to 64 bytes, and those whose line is full:
    # an index into records that are appended until the arena is full.
    LONG_BYTES = 64
    LONG_BITS = 17
    ARENA_BITS = 20
    ARENA_UNITS = (1 << 20) - (1 << 17) - 256
    # The memory of passages.pxd comes last; only texts with added tokens touch it.
    PASSAGE_BYTES = 4 << 20
    CACHE_BYTES = 12 << 20


cdef struct Cache:
    void* memory
    # Until `memory` is allocated these are one empty line and entry, and the masks are 0.
    Line* lines
    u32 line_mask
    # A tag, then where the record starts. A record is size and count, the ids, then the bytes.
    u32* index
    size_t index_mask
    u32* arena
    size_t used
    void* passages


cdef inline Cache empty_cache(Line* zeros) noexcept nogil:
    return Cache(NULL, zeros, 0, <u32*>zeros, 0, NULL, 1, NULL)


cdef inline void allocate_cache(Cache* cache) noexcept nogil:
    """Without the memory, encoding goes on uncached."""
    cache.memory = mmap(NULL, CACHE_BYTES + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0)
    if cache.memory == MAP_FAILED:
        cache.memory = NULL
        return
    cache.lines = <Line*>(<u8*>cache.memory + (-<size_t>cache.memory & (HUGE_PAGE - 1)))
    madvise(cache.lines, CACHE_BYTES, MADV_HUGEPAGE)
    cache.line_mask = (SHORT_LINES - 1) * sizeof(Line)
    cache.index = <u32*>(cache.lines + SHORT_LINES)
    cache.index_mask = (1 << LONG_BITS) - 1
    cache.arena = cache.index + (1 << LONG_BITS)
    cache.passages = <u8*>cache.lines + CACHE_BYTES - PASSAGE_BYTES


cdef inline void free_cache(Cache* cache) noexcept nogil:
    if cache.memory != NULL:
        munmap(cache.memory, CACHE_BYTES + HUGE_PAGE)


cdef inline u32* long_entry(const Cache* cache, u64 hash) noexcept nogil:
    return cache.index + (hash >> 64 - LONG_BITS & cache.index_mask)


cdef inline u32 long_tag(u64 hash) noexcept nogil:
    return <u32>hash >> ARENA_BITS


cdef inline const u32* likely_record(const Cache* cache, u64 hash) noexcept nogil:
    cdef u32 entry = long_entry(cache, hash)[0]
    if entry >> ARENA_BITS != long_tag(hash) or entry == 0:
        return NULL
    return cache.arena + (entry & (1 << ARENA_BITS) - 1)


cdef inline size_t record_count(const u32* record) noexcept nogil:
    return record[0] >> 8


cdef inline bint record_holds(const u32* record, Text word) noexcept nogil:
    return record[0] & 255 == word.size and same_bytes(<u8*>(record + 1 + record_count(record)), word.data, word.size)


cdef inline bint remember_short(Cache* cache, Text word, u32 place, const u32* ids, size_t count) noexcept nogil:
    """Whether the word found an empty entry."""
    if word.size > SHORT_BYTES or count > SHORT_IDS:
        return False
    cdef Line* line = <Line*>(<u8*>cache.lines + place)
    cdef bint had_room = line.values[1][3] == 0
    line.keys[1] = line.keys[0]
    line.keys[0] = key_of(word.data, word.size)
    memcpy(line.values[1], line.values[0], sizeof(line.values[0]))
    memcpy(line.values[0], ids, sizeof(line.values[0]))
    line.values[0][3] = ids[3] & 0xFFFFFF | count << 24
    return had_room


cdef inline void remember_long(Cache* cache, Text word, u64 hash, const u32* ids, size_t count) noexcept nogil:
    cdef size_t units = 1 + count + (word.size + 3) // 4
    if word.size > LONG_BYTES or count > LONG_BYTES:
        return
    if cache.used + units > ARENA_UNITS:
        memset(cache.index, 0, sizeof(u32) << LONG_BITS)
        cache.used = 1
    long_entry(cache, hash)[0] = long_tag(hash) << ARENA_BITS | cache.used
    cdef u32* record = cache.arena + cache.used
    cache.used += units
    record[0] = count << 8 | word.size
    copy_chunks(record + 1, ids, count * sizeof(u32))
    copy_chunks(record + 1 + count, word.data, word.size)
