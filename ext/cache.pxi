# The private cache of words already encoded. A word has at most two places in it, so no text can make
# a lookup slow, and a lookup compares the word's bytes.

cdef enum:
    # Words of up to 15 bytes and 4 ids: a slot in a cache line of two, the newer first.
    SHORT_BYTES = 15
    SHORT_IDS = 4
    SHORT_BITS = 17
    # Other words of up to 64 bytes: an index into records that are appended until the arena is full.
    LONG_BYTES = 64
    LONG_BITS = 17
    ARENA_BITS = 20
    ARENA_UNITS = (1 << 20) - (1 << 17) - 256
    # The memory of passages.pxi comes last; only texts with added tokens touch it.
    PASSAGE_BYTES = 4 << 20
    CACHE_BYTES = 12 << 20


cdef struct Key:
    # The word, padded with 0xFF; all ones for a longer word, which no slot holds. In a slot the last byte
    # is the number of ids, so an empty slot has none.
    u64 low
    u64 high


cdef struct Slot:
    Key key
    u32 ids[SHORT_IDS]


cdef struct Cache:
    void* memory
    # Until `memory` is allocated these are one empty line and entry, and the masks are 0.
    Slot* slots
    size_t line_mask
    # A tag, then where the record starts. A record is size and count, the ids, then the bytes.
    u32* index
    size_t index_mask
    u32* arena
    size_t used
    void* passages


cdef Slot EMPTY_LINE[2]
cdef u32 EMPTY_ENTRY
cdef Key KEY_PADDING[SHORT_BYTES + 2]


cdef void fill_key_padding() noexcept nogil:
    cdef size_t size
    for size in range(SHORT_BYTES + 2):
        memcpy(KEY_PADDING + size, PADDING + 16 - size % 16, 16)


fill_key_padding()


cdef void init_cache(Cache* cache) noexcept nogil:
    cache[0] = Cache(NULL, &EMPTY_LINE[0], 0, &EMPTY_ENTRY, 0, NULL, 1, NULL)


cdef void allocate_cache(Cache* cache) noexcept nogil:
    """Without the memory, encoding goes on uncached."""
    cache.memory = mmap(NULL, CACHE_BYTES + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0)
    if cache.memory == MAP_FAILED:
        cache.memory = NULL
        return
    cache.slots = <Slot*>(<u8*>cache.memory + (-<size_t>cache.memory & (HUGE_PAGE - 1)))
    madvise(cache.slots, CACHE_BYTES, MADV_HUGEPAGE)
    cache.line_mask = ((1 << SHORT_BITS) - 2) * sizeof(Slot)
    cache.index = <u32*>(cache.slots + (1 << SHORT_BITS))
    cache.index_mask = (1 << LONG_BITS) - 1
    cache.arena = cache.index + (1 << LONG_BITS)
    cache.passages = <u8*>cache.slots + CACHE_BYTES - PASSAGE_BYTES


cdef void free_cache(Cache* cache) noexcept nogil:
    if cache.memory != NULL:
        munmap(cache.memory, CACHE_BYTES + HUGE_PAGE)


cdef inline Key short_key(const u8* word, size_t size) noexcept nogil:
    cdef const Key* padding = KEY_PADDING + min(size, <size_t>SHORT_BYTES + 1)
    return Key(load64(word) | padding.low, load64(word + 8) | padding.high)


cdef inline Slot* short_line(Slot* slots, size_t line_mask, Key key) noexcept nogil:
    return <Slot*>(<u8*>slots + ((key.low + key.high * MIX_A) * MIX_A >> 59 - SHORT_BITS & line_mask))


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


cdef inline void remember(Cache* cache, Text word, u64 hash, const u32* ids, size_t count) noexcept nogil:
    cdef Key key
    cdef Slot* slot
    cdef u32* record
    cdef size_t units = 1 + count + (word.size + 3) // 4
    if word.size <= SHORT_BYTES and count <= SHORT_IDS:
        key = short_key(word.data, word.size)
        slot = short_line(cache.slots, cache.line_mask, key)
        slot[1] = slot[0]
        slot.key = Key(key.low, key.high << 8 >> 8 | <u64>count << 56)
        memcpy(slot.ids, ids, sizeof(slot.ids))
    elif word.size <= LONG_BYTES and count <= LONG_BYTES:
        if cache.used + units > ARENA_UNITS:
            memset(cache.index, 0, sizeof(u32) << LONG_BITS)
            cache.used = 1
        long_entry(cache, hash)[0] = long_tag(hash) << ARENA_BITS | cache.used
        record = cache.arena + cache.used
        cache.used += units
        record[0] = count << 8 | word.size
        copy_chunks(record + 1, ids, count * sizeof(u32))
        copy_chunks(record + 1 + count, word.data, word.size)
