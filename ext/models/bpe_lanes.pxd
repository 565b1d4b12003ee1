# BPE for many short words at once.
#
# One merge waits for two table lookups, which wait for the merge before. So eight words of about the same length
# lie side by side, one to a lane of a vector, and each round makes the best merge of every lane with no branch that
# depends on the text. Several such groups take turns, and the CPU overlaps their cache misses. One lane:
#
#     place     0     1     2     3     4        "lower", where e+r ranks 3, l+o 7, o+w 9 and lo+w 12
#     ids       l     o     w     e     r
#     ranks     7     9     -     3     -        round 1 merges at 3, and looks up w+er
#     ids       l     o     w     er
#     ranks     7     9     -     -              round 2 merges at 0, looks up lo+w, and moves the rest up
#     ids       lo    w     er
#     ranks     12    -     -                    round 3 gives "low", and then no pair has a rank

from libc.string cimport memset

from core.buffers cimport reserve
from core.ids cimport Ids, Run, more_ids
from core.types cimport u32
from models.bpe cimport merge_word
from models.model cimport Model, ModelBuffers, Tokens
from simd.simd cimport simd
from simd.words cimport LANES, Group, Row

cdef enum:
    # A place is one byte. Longer words take the heap.
    LANE_SYMBOLS = 255
    GROUPS = 8
    # In the time that a round spends on one place: the rest of a round, and a merge by the heap.
    ROUND_COST = 24
    HEAP_COST = 48


cdef inline void sort_longest_first(Run** words, size_t count, Run** sorted) noexcept nogil:
    cdef u32 places[LANE_SYMBOLS + 1]
    cdef size_t index, length, longest = 0, before = 0
    for index in range(count):
        longest = max(longest, words[index].count)
    memset(places, 0, (longest + 1) * sizeof(u32))
    for index in range(count):
        places[words[index].count] += 1
    for length in range(longest, 0, -1):
        places[length], before = before, before + places[length]
    for index in range(count):
        length = words[index].count
        sorted[places[length]] = words[index]
        places[length] += 1


cdef inline bint stands_out(size_t length, size_t following) noexcept nogil:
    """Whether the heap costs less than the rounds and places that a word would add to those of the next longest."""
    return length * (length + ROUND_COST) > following * (following + ROUND_COST) + HEAP_COST * length


cdef inline void fill_group(Group* group, Run** words, size_t count, const u32* symbols) noexcept nogil:
    """A lane holds whatever follows its word, up to the longest's length."""
    cdef const u32* sources[LANES]
    cdef size_t lane, at
    cdef Row* rows = group.rows
    for lane in range(LANES):
        sources[lane] = symbols + words[min(lane, count - 1)].first
        group.counts[lane] = words[min(lane, count - 1)].count
    for at in range(group.width):
        for lane in range(LANES):
            rows[at].ids[lane] = sources[lane][at]


cdef inline int empty_group(const Group* group, Run** words, size_t count, Ids* symbols) except -1 nogil:
    cdef size_t lane, at, most = 0
    cdef const Row* rows = group.rows
    for lane in range(LANES):
        most = max(most, group.counts[lane])
    cdef u32* ids = more_ids(symbols, LANES * most)
    for at in range(most):
        for lane in range(LANES):
            ids[lane * most + at] = rows[at].ids[lane]
    for lane in range(count):
        words[lane][0] = Run(symbols.count + lane * most, group.counts[lane])
    symbols.count += LANES * most
    return 0


cdef inline int merge_in_lanes(
    const Model* model, Run** words, size_t count, Ids* symbols, ModelBuffers* buffers
) except -1 nogil:
    """Each word is a run of 2 to LANE_SYMBOLS symbols, and becomes the run of its tokens."""
    cdef Run** waiting = <Run**>reserve(&buffers.sorted, count * sizeof(Run*))
    cdef Run** end = waiting + count
    cdef Run** members[GROUPS]
    cdef Group groups[GROUPS]
    cdef Group* active[GROUPS]
    cdef size_t index, filled
    cdef Row* rows
    cdef Tokens tokens
    sort_longest_first(words, count, waiting)
    while waiting < end:
        more_ids(symbols, LANE_SYMBOLS)
        rows, filled = <Row*>reserve(&buffers.rows, (GROUPS * waiting[0].count + 2) * sizeof(Row)) + 1, 0
        while waiting < end and filled < GROUPS:
            if stands_out(waiting[0].count, waiting[1].count if waiting + 1 < end else 0):
                tokens = Tokens(<u32*>symbols.buffer.data + waiting[0].first, NULL, waiting[0].count)
                merge_word(model, &tokens, 0, buffers)
                waiting[0].count = tokens.count
                waiting += 1
                continue
            members[filled], active[filled] = waiting, &groups[filled]
            groups[filled].rows, groups[filled].width = rows, waiting[0].count
            fill_group(&groups[filled], waiting, min(end - waiting, LANES), <u32*>symbols.buffer.data)
            rows += waiting[0].count
            waiting += min(end - waiting, LANES)
            filled += 1
        simd.words.rank_groups(&model.pairs, active, filled)
        count = filled
        while count:
            simd.words.plan_merges(&model.pairs, active, count)
            count = simd.words.make_merges(&model.pairs, active, count)
        for index in range(filled):
            empty_group(&groups[index], members[index], min(end - members[index], LANES), symbols)
    return 0
