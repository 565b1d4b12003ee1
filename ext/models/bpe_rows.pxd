# BPE for many short words at once.
#
# One merge waits for two table lookups, which wait for the merge before. So the words take turns: each
# round makes one merge in every unfinished word, with no branch that depends on the text, and the CPU
# overlaps their cache misses. A word is a row of symbols linked in a ring through one NO_ID after its end.
# Each symbol has a key, the rank of the pair it starts and then its place; the least key is the next merge.
#
#     place     0     1     2     3     4        "lower", where e+r ranks 3, l+o 7, o+w 9 and lo+w 12
#     symbols   l     o     w     e     r
#     keys      7|0   9|1   -     3|3   -        round 1 merges at 3, and asks for w+er
#     symbols   l     o     w     er    .
#     keys      7|0   9|1   -     -     -        round 2 merges at 0, and asks for lo+w
#     symbols   lo    .     w     er    .
#     keys      12|0  -     -     -     -        round 3 gives "low"; the dots are closed up at the end

from libc.string cimport memcpy

from core.buffers cimport Buffer, reserve
from core.codes cimport NO_ID, NO_RANK
from core.tables cimport PairTable, pair_bit, pair_bucket, pair_hash, pair_key, pair_slot, slot_rank
from core.text cimport Text
from core.types cimport u8, u32, u64
from models.bpe cimport merged_token
from models.model cimport Model
from simd.simd cimport load16, prefetch, simd

cdef enum:
    # Rows are 8, 16, ... 256 symbols wide. Longer words take the heap.
    ROW_WIDTHS = 6
    ROW_SYMBOLS = 255
    NO_MERGE = NO_RANK << 8
    WORDS_PER_BATCH = 4096
    # Lookups are answered in runs: all their buckets are prefetched, then their slots.
    LOOKUP_RUN = 128


cdef struct Ring:
    u8 previous
    u8 following


cdef struct Lookup:
    u64 pair
    # The pair's hash, and then its slot.
    u32 slot
    # The key that gets the rank.
    u32 target


cdef struct Rows:
    # For each width, where its unfinished rows start.
    u32 starts[ROW_WIDTHS][WORDS_PER_BATCH]
    size_t counts[ROW_WIDTHS]
    u32 least[WORDS_PER_BATCH]
    Lookup lookups[LOOKUP_RUN + ROW_SYMBOLS]
    size_t lookup_count
    Ring first_ring[ROW_SYMBOLS + 1]
    u32 first_keys[ROW_SYMBOLS + 1]


cdef struct RowBuffers:
    Buffer keys
    Buffer rings


cdef inline void init_rows(Rows* rows) noexcept nogil:
    cdef size_t at
    for at in range(ROW_SYMBOLS + 1):
        rows.first_ring[at] = Ring(<u8>(at - 1), <u8>(at + 1))
        rows.first_keys[at] = NO_MERGE | at


cdef inline Lookup* ask(const PairTable* pairs, Lookup* next, u32 left, u32 right, size_t target) noexcept nogil:
    cdef u64 pair = pair_key(left, right)
    next[0] = Lookup(pair, pair_hash(pair), target)
    prefetch(pairs.buckets + pair_bucket(pair_hash(pair), pairs.bucket_count))
    return next + 1


cdef inline void answer(const PairTable* table, Lookup* lookups, size_t count, u32* keys) noexcept nogil:
    cdef PairTable pairs = table[0]
    cdef size_t index, slot, possible
    cdef Lookup* lookup = lookups
    cdef u64 pair
    cdef u32 bucket
    # Pairs that their buckets rule out leave the queue.
    for index in range(count):
        pair = lookups[index].pair
        bucket = pairs.buckets[pair_bucket(lookups[index].slot, pairs.bucket_count)]
        possible = bucket >> pair_bit(lookups[index].slot) & 1
        slot = pair_slot(pair, bucket, pairs.count) & -possible
        prefetch(pairs.slots + slot)
        lookup.pair, lookup.slot, lookup.target = pair, slot, lookups[index].target
        lookup += possible
    for index in range(<size_t>(lookup - lookups)):
        lookup = lookups + index
        keys[lookup.target] = slot_rank(pairs.slots[lookup.slot], lookup.pair) << 8 | <u8>keys[lookup.target]


cdef inline Py_ssize_t add_row(
    const Model* model, Rows* rows, RowBuffers* buffers, Text word, u32* symbols, size_t start, size_t count
) except -1 nogil:
    """Queues symbols[start:start + count], with room after them to fill a row. Returns the row's width."""
    cdef size_t kind = (count >= 8) + (count >= 16) + (count >= 32) + (count >= 64) + (count >= 128)
    cdef size_t width = 8 << kind, at
    cdef u32* keys = <u32*>reserve(&buffers.keys, (start + width) * sizeof(u32))
    cdef Ring* ring = <Ring*>reserve(&buffers.rings, (start + width) * sizeof(Ring)) + start
    cdef Lookup* next = rows.lookups + rows.lookup_count
    cdef PairTable pairs = model.pairs
    cdef const u32* byte_pairs = model.byte_pairs
    for at in range(0, width, 16):
        memcpy(keys + start + at, rows.first_keys + at, 16 * sizeof(u32))
        memcpy(ring + at, rows.first_ring + at, 16 * sizeof(Ring))
    ring[0].previous = count
    ring[count].following = 0
    symbols[start + count] = NO_ID
    if byte_pairs != NULL and count == word.size:
        for at in range(count - 1):
            keys[start + at] = byte_pairs[load16(word.data + at)] << 8 | at
    else:
        for at in range(start, start + count - 1):
            next = ask(&pairs, next, symbols[at], symbols[at + 1], at)
    rows.lookup_count = next - &rows.lookups[0]
    if rows.lookup_count >= LOOKUP_RUN:
        answer(&model.pairs, rows.lookups, rows.lookup_count, keys)
        rows.lookup_count = 0
    rows.starts[kind][rows.counts[kind]] = start
    rows.counts[kind] += 1
    return width


cdef inline size_t keep_unfinished(u32* starts, u32* least, size_t count) noexcept nogil:
    cdef size_t index, kept = 0
    cdef u32 key
    for index in range(count):
        key = least[index]
        starts[kept], least[kept] = starts[index], key
        kept += key < NO_MERGE
    return kept


cdef inline Lookup* merge_once(
    const Model* model, const u32* starts, const u32* least, size_t count, RowBuffers* buffers, u32* ids, Lookup* next
) noexcept nogil:
    """The best merge of each row. NO_ID takes the place of the right symbol."""
    cdef PairTable pairs = model.pairs
    cdef u32* keys = <u32*>buffers.keys.data
    cdef Ring* ring
    cdef size_t index, start, at, left, right, beyond
    cdef u32 id
    for index in range(count):
        start, at = starts[index], <u8>least[index]
        id = merged_token(model, least[index] >> 8)
        ring = <Ring*>buffers.rings.data + start
        left, right = ring[at].previous, ring[at].following
        beyond = ring[right].following
        ring[at].following = beyond
        ring[beyond].previous = at
        ids[start + at] = id
        ids[start + right] = NO_ID
        keys[start + left] = NO_MERGE | left
        keys[start + at] = NO_MERGE | at
        keys[start + right] = NO_MERGE
        # The word's ends have no neighbour to ask about.
        next = ask(&pairs, next, ids[start + left], id, start + left) - (left > at)
        next = ask(&pairs, next, id, ids[start + beyond], start + at) - (ids[start + beyond] == NO_ID)
    return next


cdef inline void merge_rows(const Model* model, Rows* rows, RowBuffers* buffers, u32* symbols) noexcept nogil:
    cdef u32* keys = <u32*>buffers.keys.data
    cdef Lookup* first = &rows.lookups[0]
    cdef Lookup* next = first + rows.lookup_count
    cdef size_t kind, count, done, run, _round
    cdef bint merged
    for _round in range(ROW_SYMBOLS):
        answer(&model.pairs, first, next - first, keys)
        next = first
        merged = False
        for kind in range(ROW_WIDTHS):
            if rows.counts[kind] == 0:
                continue
            simd.row_minima(keys, rows.starts[kind], rows.counts[kind], 8 << kind, rows.least)
            count = rows.counts[kind] = keep_unfinished(rows.starts[kind], rows.least, rows.counts[kind])
            merged |= count > 0
            done = 0
            while done < count:
                run = min(count - done, <size_t>ROW_SYMBOLS // 2)
                next = merge_once(model, &rows.starts[kind][done], &rows.least[done], run, buffers, symbols, next)
                done += run
                if next - first >= LOOKUP_RUN:
                    answer(&model.pairs, first, next - first, keys)
                    next = first
        if not merged:
            break
