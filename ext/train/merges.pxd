# Finding the most frequent pair of symbols, and merging it wherever it stands.
#
# The distinct words lie end to end, a cell for each first symbol. A symbol's first cell names the pair that starts
# there, and its last cell says how far back the first is. So a merge costs the same in a word of any length.
#
#     symbols   l     ow          e     r  |  l ...
#     cells     l,ow  ow,e  <-1   e,r   -     l,...
#
# Every pair that a merge makes has the new symbol on one side, so the other side finds it, and nothing is hashed.
# A pair's places are all known by the end of that merge; from then on its count only falls.

from libc.stdint cimport UINT32_MAX, int64_t

from core.buffers cimport Buffer, reserve
from core.types cimport u32, u64
from simd.simd cimport Key, prefetch
from train.tally cimport Tallied, Tally, clear_tally, home_slot, make_slots, short_slot

cdef enum:
    NO_PAIR = 0
    # There are at most three pairs, and three places, for each cell.
    MOST_CELLS = 700000000
    CELLS_AHEAD = 16


cdef struct Cell:
    # Inside a symbol it is negative: in the last cell, the complement of the distance to the first.
    int pair
    # How often the word occurs. One that occurs more often than this can say is laid out several times.
    u32 weight


cdef struct Pair:
    int64_t count
    u32 left
    u32 right
    # In `places`, from left to right: the cells where it has stood.
    u32 first
    u32 size


cdef struct Symbol:
    u32 id
    u32 cells
    # The latest pairs with a new symbol: this one to its left, and to its right.
    u32 before_new
    u32 after_new


cdef struct Candidate:
    int64_t count
    u64 ids
    u32 pair


cdef struct Place:
    u32 pair
    u32 cell


cdef struct MergeBuffers:
    Buffer cells
    Buffer pairs
    Buffer symbols
    Buffer places
    Buffer new_places
    Buffer heap


cdef struct Merging:
    MergeBuffers buffers
    size_t cell_count
    size_t pair_count
    size_t symbol_count
    size_t place_count
    size_t heap_count
    # The heap has every pair whose count is at least this. Most pairs never get that far.
    int64_t floor


cdef inline bint goes_first(const Merging* state, const Candidate* a, const Candidate* b) noexcept nogil:
    if a.count != b.count:
        return a.count > b.count
    if a.ids != b.ids:
        return a.ids < b.ids
    # Two symbols share an id where a word has the text of an affix in it.
    cdef const Pair* one = <Pair*>state.buffers.pairs.data + a.pair
    cdef const Pair* other = <Pair*>state.buffers.pairs.data + b.pair
    return one.left < other.left or one.left == other.left and one.right < other.right


cdef inline int offer(Merging* state, size_t index) except -1 nogil:
    cdef const Pair* pair = <Pair*>state.buffers.pairs.data + index
    if pair.count < state.floor:
        return 0
    cdef const Symbol* symbols = <Symbol*>state.buffers.symbols.data
    cdef Candidate new = Candidate(pair.count, <u64>symbols[pair.left].id << 32 | symbols[pair.right].id, index)
    cdef size_t at = state.heap_count
    cdef Candidate* heap = <Candidate*>reserve(&state.buffers.heap, (at + 1) * sizeof(Candidate))
    while at and goes_first(state, &new, heap + (at - 1) // 2):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = new
    state.heap_count += 1
    return 0


cdef inline Candidate pop_candidate(Merging* state) noexcept nogil:
    cdef Candidate* heap = <Candidate*>state.buffers.heap.data
    state.heap_count -= 1
    cdef Candidate top = heap[0], last = heap[state.heap_count]
    cdef size_t at = 0, below = 1
    while below < state.heap_count:
        below += below + 1 < state.heap_count and goes_first(state, heap + below + 1, heap + below)
        if not goes_first(state, heap + below, &last):
            break
        heap[at] = heap[below]
        at, below = below, 2 * below + 1
    heap[at] = last
    return top


cdef inline Py_ssize_t take_best(Merging* state) except -1 nogil:
    """The best pair, or NO_PAIR. The caller must zero its count."""
    cdef Candidate top
    cdef size_t index
    while state.heap_count or state.floor > 1:
        if state.heap_count == 0:
            state.floor = max(state.floor // 4, 1)
            for index in range(1, state.pair_count):
                offer(state, index)
            continue
        top = pop_candidate(state)
        if top.count == (<Pair*>state.buffers.pairs.data)[top.pair].count:
            return top.pair
        offer(state, top.pair)
    return NO_PAIR


cdef inline Py_ssize_t add_symbol(Merging* state, u32 id, u32 cells) except -1 nogil:
    cdef Symbol* symbols = <Symbol*>reserve(&state.buffers.symbols, (state.symbol_count + 1) * sizeof(Symbol))
    symbols[state.symbol_count] = Symbol(id, cells, NO_PAIR, NO_PAIR)
    state.symbol_count += 1
    return state.symbol_count - 1


cdef inline u32* make_places(Merging* state, size_t first_pair) except NULL nogil:
    """Gives the pairs from `first_pair` on room for their places, for `put_place` to fill."""
    cdef Pair* pairs = <Pair*>state.buffers.pairs.data
    cdef size_t index
    for index in range(first_pair, state.pair_count):
        pairs[index].first = state.place_count
        state.place_count += pairs[index].size
        pairs[index].size = 0
    return <u32*>reserve(&state.buffers.places, state.place_count * sizeof(u32))


cdef inline void put_place(u32* places, Pair* pair, u32 cell) noexcept nogil:
    places[pair.first + pair.size] = cell
    pair.size += 1


cdef inline int lay_out(Merging* state, Tally* known, const u32* word, size_t size, u32 weight) except -1 nogil:
    """`known` has each pair's index in place of a count."""
    cdef Cell* cells = <Cell*>state.buffers.cells.data + state.cell_count
    cdef Pair* pairs = <Pair*>reserve(&state.buffers.pairs, (state.pair_count + size) * sizeof(Pair))
    cdef Tallied* slot
    cdef Key key
    cdef size_t at
    for at in range(size - 1):
        make_slots(known, 1)
        key = Key(<u64>word[at] << 8, word[at + 1])
        slot = short_slot(known, home_slot(known, key), key)
        if slot.count == 0:
            slot.count = state.pair_count
            pairs[state.pair_count] = Pair(0, word[at], word[at + 1], 0, 0)
            state.pair_count += 1
        cells[at] = Cell(slot.count, weight)
        pairs[slot.count].count += weight
        pairs[slot.count].size += 1
    cells[size - 1] = Cell(NO_PAIR, weight)
    state.cell_count += size
    return 0


cdef inline u64 cells_needed(const u32* sizes, const u64* counts, size_t word_count) noexcept nogil:
    cdef u64 total = 1
    cdef size_t index
    for index in range(word_count):
        total += sizes[index] * ((counts[index] + UINT32_MAX - 1) // UINT32_MAX)
    return total


cdef inline int start_merging(
    Merging* state, Tally* known, const u32* symbols, const u32* sizes, const u64* counts, size_t word_count
) except -1 nogil:
    cdef Cell* cells = <Cell*>reserve(&state.buffers.cells, cells_needed(sizes, counts, word_count) * sizeof(Cell))
    cdef size_t index
    cdef u64 left, weight
    cells[0] = Cell(NO_PAIR, 0)
    state.cell_count = state.pair_count = 1
    for index in range(word_count):
        left = counts[index] if sizes[index] > 1 else 0
        while left:
            weight = min(left, <u64>UINT32_MAX)
            lay_out(state, known, symbols, sizes[index], weight)
            left -= weight
        symbols += sizes[index]
    clear_tally(known)
    cdef u32* places = make_places(state, 1)
    cdef Pair* pairs = <Pair*>state.buffers.pairs.data
    for index in range(state.cell_count):
        if cells[index].pair != NO_PAIR:
            put_place(places, pairs + cells[index].pair, index)
    for index in range(1, state.pair_count):
        state.floor = max(state.floor, pairs[index].count + 1)
    return 0


cdef inline u32 count_new(
    Merging* state, u32* latest, size_t first_pair, u32 left, u32 right, u32 weight
) noexcept nogil:
    cdef Pair* pairs = <Pair*>state.buffers.pairs.data
    if latest[0] < first_pair:
        latest[0] = state.pair_count
        pairs[state.pair_count] = Pair(0, left, right, 0, 0)
        state.pair_count += 1
    pairs[latest[0]].count += weight
    pairs[latest[0]].size += 1
    return latest[0]


cdef inline int merge_pair(Merging* state, int merged, u32 id) except -1 nogil:
    """Makes the next symbol."""
    cdef Pair pair = (<Pair*>state.buffers.pairs.data)[merged]
    cdef Symbol* symbols = <Symbol*>state.buffers.symbols.data
    cdef u32 left_cells = symbols[pair.left].cells, all_cells = left_cells + symbols[pair.right].cells
    cdef u32 new = add_symbol(state, id, all_cells), at, before, other, weight
    cdef size_t index, first_pair = state.pair_count, noted = 0
    cdef size_t most_pairs = first_pair + 2 * min(<size_t>pair.size, state.symbol_count)
    cdef Pair* pairs = <Pair*>reserve(&state.buffers.pairs, most_pairs * sizeof(Pair))
    cdef Place* notes = <Place*>reserve(&state.buffers.new_places, 2 * <size_t>pair.size * sizeof(Place))
    cdef Cell* cells = <Cell*>state.buffers.cells.data
    cdef u32* places = <u32*>state.buffers.places.data + pair.first
    cdef int old
    symbols = <Symbol*>state.buffers.symbols.data
    for index in range(min(pair.size, <u32>CELLS_AHEAD)):
        prefetch(cells + places[index])
    for index in range(pair.size):
        if index + CELLS_AHEAD < pair.size:
            prefetch(cells + places[index + CELLS_AHEAD] - 1)
            prefetch(cells + places[index + CELLS_AHEAD] + all_cells - 1)
        at = places[index]
        if cells[at].pair != merged:
            continue
        weight, before = cells[at].weight, at - 1
        before -= ~cells[before].pair if cells[before].pair < 0 else 0
        old = cells[before].pair
        if old != NO_PAIR:
            pairs[old].count -= weight
            other = pairs[old].left
            cells[before].pair = count_new(state, &symbols[other].before_new, first_pair, other, new, weight)
            notes[noted] = Place(cells[before].pair, before)
            noted += 1
        old, cells[at].pair = cells[at + left_cells].pair, NO_PAIR
        if old != NO_PAIR:
            pairs[old].count -= weight
            other = pairs[old].right
            cells[at].pair = count_new(state, &symbols[other].after_new, first_pair, new, other, weight)
            notes[noted] = Place(cells[at].pair, at)
            noted += 1
        cells[at + left_cells].pair = cells[at + all_cells - 1].pair = ~<int>(all_cells - 1)
    places = make_places(state, first_pair)
    for index in range(noted):
        put_place(places, pairs + notes[index].pair, notes[index].cell)
    for index in range(first_pair, state.pair_count):
        offer(state, index)
    return 0
