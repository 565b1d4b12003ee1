# Unigram as sentencepiece itself runs it: over a whole text, with sums in single precision. Rounding decides
# between paths that are nearly tied, so the same sums must be made in the same order.

from libc.math cimport INFINITY

from core.buffers cimport Buffer, reserve
from core.codes cimport NO_ID
from core.tables cimport Node, child
from core.text cimport Text, char_end
from models.model cimport Model, Tokens
from models.unigram cimport Path, follow_path

cdef enum:
    # Past this, the score so far is taken off all the paths that are still open.
    LARGEST_SUM = 100_000


cdef inline void offer_float(Path* path, float so_far, float score, size_t size, size_t id) noexcept nogil:
    cdef float total = so_far + score
    if total > path.score:
        path.score, path.size, path.id = total, size, id


cdef inline int unigram_in_floats(const Model* model, Text text, Buffer* scratch, Tokens* tokens) except -1 nogil:
    cdef Path* paths = <Path*>reserve(scratch, (text.size + 1) * sizeof(Path))
    cdef const Node* node
    cdef size_t start = 0, end, first_end, furthest = 0
    cdef float so_far
    cdef bint known
    for end in range(text.size + 1):
        paths[end] = Path(-INFINITY, -INFINITY, 1, NO_ID)
    paths[0].score = 0
    while start < text.size:
        so_far = <float>paths[start].score
        if not -LARGEST_SUM <= so_far <= LARGEST_SUM:
            for end in range(start, furthest + 1):
                paths[end].score = <float>(<float>paths[end].score - so_far)
            so_far = 0
        first_end, known, node = char_end(text, start), False, model.pieces.nodes
        for end in range(start + 1, text.size + 1):
            node = child(&model.pieces, node, text.data[end - 1])
            if node == NULL:
                break
            if node.value < model.score_count:
                offer_float(paths + end, so_far, <float>model.scores[node.value], end - start, node.value)
                known, furthest = known or end == first_end, max(furthest, end)
        if not known:
            offer_float(paths + first_end, so_far, <float>model.unknown_score, first_end - start, model.unknown)
        start, furthest = first_end, max(furthest, first_end)
    return follow_path(model, text, paths, tokens)
