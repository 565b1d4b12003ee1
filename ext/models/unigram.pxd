# Unigram: the best-scoring path through a word. Sums run left to right in doubles and only a strictly
# better path replaces an earlier one, because ties decide ids.

from libc.math cimport INFINITY

from core.buffers cimport Buffer, reserve
from core.codes cimport NO_ID
from core.tables cimport Node, Trie, child, trie_value
from core.text cimport Text, char_end, part, starts_with
from core.types cimport u32, u64
from models.model cimport Model, Tokens, add_token, add_unknown, has_byte_tokens
from simd.simd cimport larger, load64, smaller, store64


cdef struct Path:
    # The best path that ends at a byte: its score, that of the next best, and its last piece.
    double score
    double runner_up
    u32 size
    u32 id


cdef inline void offer(Path* path, double score, u64 size_and_id) noexcept nogil:
    """Chooses without a branch: which is better cannot be guessed."""
    cdef double best = path.score
    cdef u64 piece = load64(&path.size)
    store64(&path.size, piece ^ (piece ^ size_and_id) & -<u64>(score > best))
    path.score, path.runner_up = larger(best, score), larger(path.runner_up, smaller(best, score))


cdef inline int find_paths(const Model* model, Text word, Path* paths) except -1 nogil:
    cdef Trie pieces = model.pieces
    cdef const Node* node
    cdef size_t start = 0, end, first_end
    cdef double so_far
    cdef bint known
    for end in range(1, word.size + 1):
        paths[end] = Path(-INFINITY, -INFINITY, 1, NO_ID)
    paths[0].score = 0
    while start < word.size:
        so_far = paths[start].score
        first_end = char_end(word, start)
        known = False
        node = pieces.nodes
        for end in range(start + 1, word.size + 1):
            node = child(&pieces, node, word.data[end - 1])
            if node == NULL:
                break
            if node.value < model.score_count:
                offer(paths + end, model.scores[node.value] + so_far, end - start | <u64>node.value << 32)
                known |= end == first_end
        if not known:
            offer(paths + first_end, model.unknown_score + so_far, first_end - start | <u64>model.unknown << 32)
            if model.unknown == NO_ID and paths[first_end].size == first_end - start:
                add_unknown(model, NULL, 0, 0)
        start = first_end
    return 0


cdef inline int add_unknown_run(
    const Model* model, Text word, size_t start, size_t end, Tokens* tokens
) except -1 nogil:
    cdef u32 id = trie_value(&model.pieces, part(word, start, end))
    cdef size_t at
    if id != NO_ID:
        add_token(tokens, id, start, end)
    elif has_byte_tokens(model, part(word, start, end)):
        for at in range(start, end):
            add_token(tokens, model.byte_tokens[word.data[at]], start, end)
    else:
        add_unknown(model, tokens, start, end)
    return 0


cdef inline int follow_path(const Model* model, Text word, Path* paths, Tokens* tokens) except -1 nogil:
    """A later part of a word gets NO_ID if it has a tie."""
    # Turn the links around: each step of the best path then holds the size of the next.
    cdef size_t start = word.size, end, size = 0
    cdef bint is_tied = False
    while start > 0:
        is_tied |= paths[start].score - paths[start].runner_up <= model.tie_margin
        paths[start].size, size = size, min(<size_t>paths[start].size, start)
        start -= size
    if is_tied and not starts_with(word, model.marker):
        add_token(tokens, NO_ID, 0, word.size)
        return 0
    while start < word.size:
        end = start + size
        if paths[end].id == model.unknown:
            while end < word.size and paths[end + paths[end].size].id == model.unknown:
                end += paths[end].size
            add_unknown_run(model, word, start, end, tokens)
        else:
            add_token(tokens, paths[end].id, start, end)
        start, size = end, paths[end].size
    return 0


cdef inline int unigram(const Model* model, Text word, Buffer* scratch, Tokens* tokens) except -1 nogil:
    cdef Path* paths = <Path*>reserve(scratch, (word.size + 1) * sizeof(Path))
    find_paths(model, word, paths)
    return follow_path(model, word, paths, tokens)
