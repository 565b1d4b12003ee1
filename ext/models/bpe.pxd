# BPE for one word of any length, by a heap of candidate merges.
#
# A long word is merged in overlapping windows, so that time stays linear and the heap stays in the cache.
# A list of tokens is the right one if each two neighbours would come out so by themselves, which holds for
# neighbours in any window. So a window starts at one of the last window's tokens, and must make it again.

from core.buffers cimport Buffer, reserve
from core.codes cimport NO_RANK
from core.tables cimport pair_rank
from core.text cimport Span
from core.types cimport u32, u64
from models.model cimport Model, ModelBuffers, Tokens

cdef enum:
    FIRST_MERGE_WINDOW = 1024


cdef inline u32 merged_token(const Model* model, size_t rank) noexcept nogil:
    return model.pairs.merged[rank] if rank < model.pairs.merge_count else rank


cdef inline u32 turn_of(const Model* model, u32 rank) noexcept nogil:
    return model.ties[rank] if rank < model.tie_count else rank


cdef struct Link:
    u32 id
    u32 previous
    u32 following
    # Of the pair that starts here; a candidate in the heap that disagrees is stale.
    u32 rank


cdef struct Heap:
    u64* candidates
    size_t count


cdef inline void push(Heap* heap, u64 candidate) noexcept nogil:
    cdef size_t at = heap.count
    heap.count += 1
    while at and heap.candidates[(at - 1) // 2] > candidate:
        heap.candidates[at] = heap.candidates[(at - 1) // 2]
        at = (at - 1) // 2
    heap.candidates[at] = candidate


cdef inline u64 pop(Heap* heap) noexcept nogil:
    heap.count -= 1
    cdef u64* all = heap.candidates
    cdef u64 best = all[0], moved = all[heap.count]
    cdef size_t at = 0, lower = 1
    while lower < heap.count:
        lower += all[lower + 1] < all[lower]
        if all[lower] >= moved:
            break
        all[at] = all[lower]
        at, lower = lower, 2 * lower + 1
    all[at] = moved
    return best


cdef inline void rank_pair(const Model* model, Link* links, size_t at, Heap* heap) noexcept nogil:
    links[at].rank = pair_rank(&model.pairs, links[at].id, links[links[at].following].id)
    if links[at].rank != NO_RANK:
        push(heap, <u64>turn_of(model, links[at].rank) << 32 | at)


cdef inline Link* merge_window(
    const Model* model, const u32* symbols, size_t count, Buffer* scratch, u32* last_rank
) except NULL nogil:
    """The tokens, linked from the first; each is at the place of its first symbol."""
    # Each merge takes one candidate out and puts at most two in.
    cdef Heap heap = Heap(<u64*>reserve(scratch, count * (2 * sizeof(u64) + sizeof(Link))), 0)
    cdef Link* links = <Link*>(heap.candidates + 2 * count)
    cdef size_t at, right
    cdef u64 candidate
    for at in range(count):
        links[at] = Link(symbols[at], at - 1, at + 1, NO_RANK)
        if at:
            rank_pair(model, links, at - 1, &heap)
    while heap.count:
        candidate = pop(&heap)
        at = <u32>candidate
        if turn_of(model, links[at].rank) != candidate >> 32:
            continue
        last_rank[0] = links[at].rank
        right = links[at].following
        links[at] = Link(merged_token(model, links[at].rank), links[at].previous, links[right].following, NO_RANK)
        links[right].rank = NO_RANK
        if links[at].following < count:
            links[links[at].following].previous = at
            rank_pair(model, links, at, &heap)
        if at:
            rank_pair(model, links, links[at].previous, &heap)
    return links


cdef struct Merged:
    u32 id
    # The place after its last symbol.
    u32 end


cdef inline Py_ssize_t merge_windows(
    const Model* model, const u32* symbols, size_t count, size_t window, ModelBuffers* buffers, u32* last_rank
) except -1 nogil:
    """Lists the tokens in `buffers.merged` and counts them; 0 if windows of this size do not agree."""
    cdef size_t start = 0, done = 0, size, at
    cdef Merged* merged
    cdef Link* links
    while True:
        size = min(window, count - start)
        links = merge_window(model, symbols + start, size, &buffers.work, last_rank)
        merged = <Merged*>reserve(&buffers.merged, (done + size) * sizeof(Merged))
        if start and merged[done].end != start + links[0].following:
            return 0
        at = 0
        while True:
            merged[done] = Merged(links[at].id, start + links[at].following)
            if links[at].following >= (size if start + size == count else size - size // 4):
                break
            at = links[at].following
            done += 1
        if start + size == count:
            return done + 1
        if at < size // 4:
            return 0
        start += at


cdef inline Py_ssize_t merge_word(
    const Model* model, Tokens* tokens, size_t first, ModelBuffers* buffers
) except -1 nogil:
    """Merges the tokens from `first` on, in place. Returns the rank of the last merge, or NO_RANK."""
    cdef size_t window = FIRST_MERGE_WINDOW, count = 0, index, start = first, end
    cdef u32 last_rank = NO_RANK
    if tokens.count - first < 2:
        return NO_RANK
    while count == 0:
        count = merge_windows(model, tokens.ids + first, tokens.count - first, window, buffers, &last_rank)
        window *= 8
    cdef const Merged* merged = <Merged*>buffers.merged.data
    for index in range(count):
        end = first + merged[index].end
        tokens.ids[first + index] = merged[index].id
        if tokens.extents != NULL:
            tokens.extents[first + index] = Span(tokens.extents[start].start, tokens.extents[end - 1].end)
        start = end
    tokens.count = first + count
    return last_rank
