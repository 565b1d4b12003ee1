# The cache of whole passages between added tokens. Each request of a conversation repeats the messages before
# it, and nothing outside a passage changes its ids.
#
# Threads and processes share it without a lock. Records are appended to a ring, which overwrites the oldest:
#
#     header   head: the bytes ever claimed
#     index    | tag, position | tag, position | ...      four to a bucket
#     ring     ... | Record, ids, text | Record, ids, text | ...
#
# A writer claims room by moving the head, fills it, and only then puts it in the index, so one that is killed leaves
# only unused room. A reader compares all of the text and copies the ids, then checks that the head has not come round
# to them. A writer that slept for a whole turn of the ring could still have written over them; a checksum shows that.

from libc.string cimport memcmp, memcpy

from core.atomics cimport add_shared, finish_reads, load_shared, store_shared
from core.ids cimport Ids, more_ids
from core.tables cimport MIX_A, MIX_B, hash_text, scale
from core.text cimport Text
from core.types cimport u8, u32, u64
from simd.simd cimport fold, load64

cdef enum:
    LEAST_PASSAGE_MEMORY = 1 << 16
    BUCKET_ENTRIES = 4
    BYTES_PER_BUCKET = 512
    # An entry is a tag above a position, which counts eights of bytes and wraps around.
    POSITION_BITS = 48
    # A passage takes at most about this part of the ring.
    RING_SHARE = 16
    # A passage that was overwritten before it came again is kept one time in this many. Otherwise conversations that
    # take turns, and together outgrow the ring, would each push out the one that comes next.
    READMITTED = 4


cdef struct Header:
    u64 head
    u64 to_next_line[7]
    u64 hits
    u64 misses
    u64 to_index[6]


cdef struct Passages:
    Header* header
    u64* index
    size_t bucket_count
    u8* ring
    size_t ring_size


cdef struct Reading:
    # All that a passage is kept under, apart from its text.
    u64 pipeline[2]
    # Passages are shared only within a tenant, since a hit would show what another had sent.
    u64 tenant[2]
    u32 parse_special
    u32 starts_input


cdef struct Record:
    # Its ids follow, and then its text.
    Reading reading
    u64 checksum
    u32 size
    u32 count


cdef struct Visit:
    # One passage's way through the cache.
    Reading reading
    Text text
    u64 hash
    # Where the index would list it; NULL if it is not to be kept.
    u64* entry


cdef inline Passages passages_in(void* memory, size_t size) noexcept nogil:
    """Zeros are an empty cache."""
    cdef size_t bucket_count = min(size // BYTES_PER_BUCKET, <size_t>1 << 31)
    cdef u64* index = <u64*>(<Header*>memory + 1)
    cdef u8* ring = <u8*>(index + BUCKET_ENTRIES * bucket_count)
    return Passages(<Header*>memory, index, bucket_count, ring, (<u8*>memory + size - ring) // 8 * 8)


cdef inline bint fits_passages(const Passages* passages, Text text) noexcept nogil:
    return text.size <= passages.ring_size // RING_SHARE


cdef inline u64 record_size(u64 size, u64 count) noexcept nogil:
    return (sizeof(Record) + count * sizeof(u32) + size + 7) // 8 * 8


cdef inline u64 hash_long(const u8* data, size_t size) noexcept nogil:
    """Four chains of products, which the CPU works on side by side."""
    cdef u64 a = size, b = 1, c = 2, d = 3
    while size > 64:
        a = fold(load64(data) ^ MIX_A, load64(data + 8) ^ MIX_B ^ a)
        b = fold(load64(data + 16) ^ MIX_A, load64(data + 24) ^ MIX_B ^ b)
        c = fold(load64(data + 32) ^ MIX_A, load64(data + 40) ^ MIX_B ^ c)
        d = fold(load64(data + 48) ^ MIX_A, load64(data + 56) ^ MIX_B ^ d)
        data, size = data + 64, size - 64
    return hash_text(Text(data, size, NULL)) + fold(a ^ MIX_A, b ^ MIX_B) + fold(c ^ MIX_B, d ^ MIX_A) * MIX_B


cdef inline u64 checksum_of(const Visit* visit, const u32* ids, size_t count) noexcept nogil:
    return visit.hash + hash_long(<const u8*>ids, count * sizeof(u32))


cdef inline u64 entry_tag(u64 hash) noexcept nogil:
    return (hash >> 16 | 1) << POSITION_BITS


cdef inline u64 entry_age(u64 entry, u64 head) noexcept nogil:
    """The bytes claimed from the entry's record on; an empty entry is the oldest."""
    return 8 * (head // 8 - entry & (1ULL << POSITION_BITS) - 1) if entry else ~0ULL


cdef inline bint read_record(const Passages* passages, const Visit* visit, u64 position, Ids* ids) except -1 nogil:
    cdef size_t start = position % passages.ring_size
    cdef Record record
    if start + sizeof(Record) > passages.ring_size:
        return False
    memcpy(&record, passages.ring + start, sizeof(Record))
    finish_reads()
    if record.size != visit.text.size or start + record_size(record.size, record.count) > passages.ring_size:
        return False
    cdef const u32* stored = <const u32*>(passages.ring + start + sizeof(Record))
    if memcmp(&record.reading, &visit.reading, sizeof(Reading)):
        return False
    if memcmp(stored + record.count, visit.text.data, record.size):
        return False
    cdef u32* copy = <u32*>memcpy(more_ids(ids, record.count), stored, record.count * sizeof(u32))
    finish_reads()
    if load_shared(&passages.header.head) - position > passages.ring_size:
        return False
    if checksum_of(visit, copy, record.count) != record.checksum:
        return False
    ids.count += record.count
    return True


cdef inline bint recall_passage(const Passages* passages, Visit* visit, Ids* ids) except -1 nogil:
    """Adds the passage's ids if the cache has them, and otherwise chooses its entry."""
    cdef const Reading* reading = &visit.reading
    visit.hash = hash_long(visit.text.data, visit.text.size) + reading.pipeline[0]
    visit.hash += reading.parse_special + 2 * reading.starts_input
    visit.hash = (visit.hash + reading.tenant[0]) * MIX_A
    cdef u64* bucket = passages.index + BUCKET_ENTRIES * scale(visit.hash, passages.bucket_count)
    cdef u64 entry, head, age, oldest = 0
    cdef size_t way
    for way in range(BUCKET_ENTRIES):
        entry = load_shared(bucket + way)
        head = load_shared(&passages.header.head)
        age = entry_age(entry, head)
        if (entry ^ entry_tag(visit.hash)) >> POSITION_BITS == 0:
            visit.entry = bucket + way
            if age <= passages.ring_size:
                return read_record(passages, visit, head - age, ids)
            if scale((visit.hash + load_shared(&passages.header.misses)) * MIX_A, READMITTED):
                visit.entry = NULL
            return False
        if age >= oldest:
            visit.entry, oldest = bucket + way, age
    return False


cdef inline void keep_passage(
    const Passages* passages, const Visit* visit, const u32* ids, size_t count
) noexcept nogil:
    cdef u64 size = record_size(visit.text.size, count)
    if size > passages.ring_size // 2:
        return
    cdef u64 position = add_shared(&passages.header.head, size)
    if position % passages.ring_size + size > passages.ring_size:
        return
    cdef Record* record = <Record*>(passages.ring + position % passages.ring_size)
    record[0] = Record(visit.reading, checksum_of(visit, ids, count), visit.text.size, count)
    memcpy(record + 1, ids, count * sizeof(u32))
    memcpy(<u32*>(record + 1) + count, visit.text.data, visit.text.size)
    store_shared(visit.entry, entry_tag(visit.hash) | position // 8 & (1ULL << POSITION_BITS) - 1)


cdef inline void count_visits(const Passages* passages, u64 hits, u64 misses) noexcept nogil:
    if hits + misses:
        add_shared(&passages.header.hits, hits)
        add_shared(&passages.header.misses, misses)
