# BPE for many short words at once.
#
# One merge waits for two table lookups, which wait for the merge before. So the words take turns: each
# round makes one merge in every unfinished word, with no branch that depends on the text, and the CPU
# overlaps their cache misses. A word is a row of symbols linked in a ring through one NO_ID after its end.
# Each symbol has a key, the rank of the pair it starts and then its place; the least key is the next merge.

cdef enum:
    # Rows are 8, 16, ... 256 symbols wide. Longer words take the heap.
    ROW_WIDTHS = 6
    ROW_SYMBOLS = 255
    NO_MERGE = NO_RANK << 8
    WORDS_PER_BATCH = 1024


cdef struct Ring:
    u8 previous
    u8 following


cdef struct Rows:
    # For each width, where its unfinished rows start.
    u32 starts[ROW_WIDTHS][WORDS_PER_BATCH]
    size_t counts[ROW_WIDTHS]
    u32 least[WORDS_PER_BATCH]
    Ring first_ring[ROW_SYMBOLS + 1]


cdef struct RowBuffers:
    Buffer keys
    Buffer rings


cdef void init_rows(Rows* rows) noexcept nogil:
    cdef size_t at
    for at in range(ROW_SYMBOLS + 1):
        rows.first_ring[at] = Ring(<u8>(at - 1), <u8>(at + 1))


cdef inline Py_ssize_t add_row(
    Rows* rows, RowBuffers* buffers, const PairTable* table, u32* symbols, size_t start, size_t count
) except -1 nogil:
    """Queues symbols[start:start + count], with room after them to fill a row. Returns the row's width."""
    cdef size_t kind = (count >= 8) + (count >= 16) + (count >= 32) + (count >= 64) + (count >= 128)
    cdef size_t width = 8 << kind, at
    cdef u32* keys = <u32*>reserve(&buffers.keys, (start + width) * sizeof(u32)) + start
    cdef Ring* ring = <Ring*>reserve(&buffers.rings, (start + width) * sizeof(Ring)) + start
    cdef u32* ids = symbols + start
    cdef PairTable pairs = table[0]
    for at in range(0, width, 8):
        memset(keys + at, 0xFF, 8 * sizeof(u32))
        memcpy(ring + at, rows.first_ring + at, 8 * sizeof(Ring))
    ring[0].previous = count
    ring[count].following = 0
    ids[count] = NO_ID
    for at in range(count - 1):
        keys[at] = pair_rank(&pairs, ids[at], ids[at + 1]) << 8 | at
    rows.starts[kind][rows.counts[kind]] = start
    rows.counts[kind] += 1
    return width


cdef void merge_rows(const Model* model, Rows* rows, RowBuffers* buffers, u32* symbols) noexcept nogil:
    """Leaves NO_ID in place of each symbol that was merged into its left neighbour."""
    cdef PairTable pairs = model.pairs
    cdef u32* least = rows.least
    cdef u32* starts
    cdef u32* ids
    cdef u32* keys
    cdef Ring* ring
    cdef size_t kind, count, unfinished, index, at, left, right, beyond, _round
    cdef u32 id, key
    for kind in range(ROW_WIDTHS):
        starts, count = rows.starts[kind], rows.counts[kind]
        for _round in range(8U << kind):
            if count == 0:
                break
            simd.row_minima(<u32*>buffers.keys.data, starts, count, 8 << kind, least)
            unfinished = 0
            for index in range(count):
                key = least[index]
                starts[unfinished], least[unfinished] = starts[index], key
                unfinished += key < NO_MERGE
            count = unfinished
            for index in range(count):
                ids = symbols + starts[index]
                keys = <u32*>buffers.keys.data + starts[index]
                ring = <Ring*>buffers.rings.data + starts[index]
                at = least[index] & 255
                id = merged_token(model, least[index] >> 8)
                left, right = ring[at].previous, ring[at].following
                beyond = ring[right].following
                ring[at].following = beyond
                ring[beyond].previous = at
                ids[at] = id
                ids[right] = NO_ID
                keys[right] = NO_MERGE
                keys[at] = pair_rank(&pairs, id, ids[beyond]) << 8 | at
                keys[left] = pair_rank(&pairs, ids[left], id) << 8 | left
