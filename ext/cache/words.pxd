# A thread's cache of words already encoded. A word has at most three places in it, so no text can make
# a lookup slow, and a lookup compares the word's bytes.
#
# All models share it. Each has a salt, which is xored into the number of a word's line: the same word of two models
# is never in the same line, so an entry need not say whose it is.

from libc.string cimport memcpy, memset
from posix.mman cimport MAP_ANON, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, madvise, mmap, munmap

from core.buffers cimport HUGE_PAGE, MADV_HUGEPAGE, copy_chunks
from core.codes cimport SLACK
from core.tables cimport same_bytes
from core.text cimport Text
from core.types cimport u8, u32, u64
from simd.simd cimport key_of
from simd.words cimport Line

cdef enum:
    # Half of the memory is for words of up to 16 bytes and 4 ids: an entry in a line of two, the newer first.
    SHORT_BYTES = 16
    SHORT_IDS = 4
    # Other words of up to 64 bytes, and those whose line is full:
    # an index into records that are appended until the arena is full.
    LONG_BYTES = 64
    ARENA_BITS = 23
    SMALLEST_CACHE = 1 << 19
    USUAL_CACHE = 1 << 23
    LARGEST_CACHE = 1 << 26
    # As many as the smallest cache has lines.
    SALTS = 1 << 12
    FIRST_SALT = 1


cdef struct Cache:
    void* memory
    size_t size
    # Until `memory` is allocated these are one empty line and entry, and the masks are 0.
    Line* lines
    u32 line_mask
    # A tag, then where the record starts. A record is salt, count and size, the ids, then the bytes.
    u32* index
    size_t index_mask
    u32* arena
    size_t arena_units
    size_t used
    # Of the model that is using it.
    u32 salt


cdef inline Cache empty_cache(Line* zeros, size_t size) noexcept nogil:
    return Cache(NULL, size, zeros, 0, <u32*>zeros, 0, <u32*>zeros, 0, 1, 0)


cdef inline void allocate_cache(Cache* cache) noexcept nogil:
    """Without the memory, encoding goes on uncached."""
    cache.memory = mmap(NULL, cache.size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0)
    if cache.memory == MAP_FAILED:
        cache.memory = NULL
        return
    cache.lines = <Line*>(<u8*>cache.memory + (-<size_t>cache.memory & (HUGE_PAGE - 1)))
    madvise(cache.lines, cache.size, MADV_HUGEPAGE)
    cache.line_mask = cache.size // 2 - sizeof(Line)
    cache.index = <u32*>cache.lines + cache.size // 2 // sizeof(u32)
    cache.index_mask = cache.size // 16 // sizeof(u32) - 1
    cache.arena = cache.index + cache.index_mask + 1
    cache.arena_units = (cache.size // 16 * 7 - SLACK) // sizeof(u32)


cdef inline void free_cache(Cache* cache) noexcept nogil:
    if cache.memory != NULL:
        munmap(cache.memory, cache.size + HUGE_PAGE)


cdef inline u32* long_entry(const Cache* cache, u64 hash) noexcept nogil:
    return cache.index + ((hash >> 40 ^ cache.salt) & cache.index_mask)


cdef inline u32 long_tag(u64 hash) noexcept nogil:
    return <u32>hash >> ARENA_BITS


cdef inline u32 likely_record(const Cache* cache, u64 hash) noexcept nogil:
    """Where it starts in the arena, or 0."""
    cdef u32 entry = long_entry(cache, hash)[0] ^ long_tag(hash) << ARENA_BITS
    return entry & -<u32>(entry >> ARENA_BITS == 0)


cdef inline size_t record_count(const u32* record) noexcept nogil:
    return record[0] >> 8 & 255


cdef inline bint record_holds(const Cache* cache, const u32* record, Text word) noexcept nogil:
    if record[0] & 255 != word.size or record[0] >> 16 != cache.salt:
        return False
    return same_bytes(<u8*>(record + 1 + record_count(record)), word.data, word.size)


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
    if cache.used + units > cache.arena_units:
        memset(cache.index, 0, sizeof(u32) * (cache.index_mask + 1))
        cache.used = 1
    long_entry(cache, hash)[0] = long_tag(hash) << ARENA_BITS | cache.used
    cdef u32* record = cache.arena + cache.used
    cache.used += units
    record[0] = cache.salt << 16 | count << 8 | word.size
    copy_chunks(record + 1, ids, count * sizeof(u32))
    copy_chunks(record + 1 + count, word.data, word.size)
