# Offsets from ids alone, for a byte-level pipeline in which nothing adds to a text or changes it.
#
# A token's reach is the number of characters that start in it, doubled, plus 1 if it begins inside one:
#
#     text      a    é          b
#     tokens    a C3 | A9 b        é is C3 A9
#     reaches   4      3           so 0 to 2, and 1 to 3
#
# Whatever drops a character leaves the sum short of the text's length, and offsets.pxd then has to do the work.

from core.codes cimport BPE, NORMAL_FORM
from core.tables cimport string_at
from core.text cimport Span, Text, count_chars, is_continuation
from core.types cimport u8, u32
from encode.pipeline cimport Pipeline
from split.codes cimport REWRITE


cdef inline bint has_reaches(const Pipeline* pipeline) noexcept nogil:
    """Given that its widths add up. The caller must still see that no normal form changes the text."""
    cdef size_t at
    for at in range(pipeline.normalizer_count):
        if pipeline.normalizers[at].kind != NORMAL_FORM:
            return False
    for at in range(pipeline.split_count):
        if pipeline.splits[at].kind == REWRITE:
            return False
    if pipeline.model.kind != BPE or pipeline.model.marker.size or pipeline.model.lacks_bytes:
        return False
    return pipeline.model.symbols_are_bytes


cdef inline void measure_reaches(const Pipeline* pipeline, u8* reaches) noexcept nogil:
    """Leaves 0 for a token that has none."""
    cdef size_t id
    cdef Text token
    for id in range(pipeline.model.words.words.count):
        token = string_at(&pipeline.model.words.words, id)
        if 0 < token.size < 128 and pipeline.widths[id] == token.size:
            reaches[id] = 2 * count_chars(token) + is_continuation(token.data[0])


cdef inline bint sum_reaches(
    const u8* reaches, size_t known, const u32* ids, size_t count, size_t chars, Span* spans
) noexcept nogil:
    """Whether the tokens cover exactly that many characters. `reaches[known]` is 0."""
    cdef size_t index, reach, at = 0, lacking = 0
    for index in range(count):
        reach = reaches[min(<size_t>ids[index], known)]
        spans[index] = Span(at - (reach & 1), at + (reach >> 1))
        at, lacking = at + (reach >> 1), lacking + (reach == 0)
    return at == chars and lacking == 0
