# A chat's tokens, labelled from the runs of its text. Uses arrays.pxi, kernels.pxi and scratch.pxi.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.unicode cimport PyUnicode_READ_CHAR
from libc.string cimport memcmp, memset

from binding.strings cimport chars_of, to_utf8
from core.tables cimport Strings, string_at
from core.text cimport Span, Text, count_chars, is_continuation
from core.types cimport u8, u16, u32
from simd.simd cimport load64

cdef object OWNER_TYPE = dtype("int32"), FLAG_TYPE = dtype("bool"), WIDTH_TYPE = dtype("uint16")

cdef enum:
    UNCOMPARED_TOKENS = 31


cdef void* data_of(array) except? NULL:
    """The caller keeps the array alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    PyBuffer_Release(&view)
    return view.buf


cdef inline bint spells(Text piece, const u8* text, size_t left) noexcept nogil:
    if piece.size > left:
        return False
    if 0 < piece.size <= 8:
        return (load64(piece.data) ^ load64(text)) << 64 - 8 * piece.size == 0
    return memcmp(piece.data, text, piece.size) == 0


def measure_ids(Kernels kernels not None):
    """For `follow_ids`, by id: the bytes of its decoded text, and above them twice its characters, plus 1 if it
    begins inside one. Zero for a token that is always compared with the text."""
    cdef size_t id, count = kernels.decoder.pieces.count
    cdef Text piece
    widths = empty(count, WIDTH_TYPE)
    cdef u16* width = <u16*>data_of(widths)
    for id in range(count):
        piece, width[id] = string_at(&kernels.decoder.pieces, id), 0
        if 0 < piece.size < 128 and id < kernels.decoder.tokens.count and not kernels.decoder.flags[id]:
            width[id] = piece.size | (2 * count_chars(piece) + is_continuation(piece.data[0])) << 8
    return widths


cdef bint follow_pieces(
    const Strings* pieces, const u16* widths, Text text, const u32* ids, size_t count, Span* spans
) noexcept nogil:
    """Comparing a token with the text takes two loads that miss the cache, so most are only measured. Those that
    are compared, like the sum at the end, show whether the tokenizer has added or dropped anything before them."""
    cdef size_t index = 0, at = 0, chars = 0, width, stop
    cdef Text piece
    while index < count:
        if at > text.size or ids[index] >= pieces.count:
            return False
        piece = string_at(pieces, ids[index])
        if not spells(piece, text.data + at, text.size - at):
            # A tokenizer may put a space before each passage.
            if piece.size == 0 or piece.data[0] != 32:
                return False
            piece = Text(piece.data + 1, piece.size - 1, NULL)
            if not spells(piece, text.data + at, text.size - at):
                return False
        at += piece.size
        spans[index].start = chars - (piece.size > 0 and is_continuation(piece.data[0]))
        chars += count_chars(piece)
        spans[index].end = chars + (piece.size == 0)
        index += 1
        if widths[ids[index - 1]] == 0:
            continue
        stop = min(index + UNCOMPARED_TOKENS, count)
        while index < stop and ids[index] < pieces.count and widths[ids[index]]:
            width = widths[ids[index]]
            spans[index] = Span(chars - (width >> 8 & 1), chars + (width >> 9))
            at, chars, index = at + (width & 255), chars + (width >> 9), index + 1
    return at == text.size


def follow_ids(Kernels kernels not None, widths, str text not None, ids):
    """The tokens' offsets as one flat array, if their decoded texts spell this one. Otherwise None."""
    cdef const Strings* pieces = &kernels.decoder.pieces
    cdef size_t count = len(ids)
    cdef Text spelled
    if ids.dtype is not ID_TYPE or widths.dtype is not WIDTH_TYPE or <size_t>len(widths) != pieces.count:
        raise TypeError("the ids or the widths are of another type or tokenizer")
    offsets = empty(2 * count, ID_TYPE)
    cdef Scratch scratch = take_scratch()
    try:
        to_utf8(chars_of(text), &scratch.encoding.input.data, &spelled)
        if follow_pieces(pieces, <u16*>data_of(widths), spelled, <u32*>data_of(ids), count, <Span*>data_of(offsets)):
            return offsets
        return None
    finally:
        give_back(scratch)


cdef inline size_t first_ending_after(const Span* spans, size_t first, size_t count, size_t place) noexcept nogil:
    """Gallops, since the token is usually near."""
    cdef size_t step = 4, last = first
    while last < count and spans[last].end <= place:
        first, last, step = last + 1, last + step, 2 * step
    last = min(last, count)
    while first < last:
        step = first + (last - first) // 2
        first, last = (step + 1, last) if spans[step].end <= place else (first, step)
    return first


cdef size_t first_solid(str text, Span span) except? 0:
    """The token's first character that is not a blank, or else its first."""
    cdef size_t at
    for at in range(span.start, min(<size_t>span.end, <size_t>len(text))):
        if not PyUnicode_READ_CHAR(text, at).isspace():
            return at
    return span.start


def label_tokens(str text not None, offsets, list starts not None, list owners not None, list edges not None):
    """For each token, the owner of the run that it starts in, and whether it overlaps a pair of the edges."""
    if offsets.dtype is not ID_TYPE:
        raise TypeError("offsets must be 32-bit")
    cdef size_t count = len(offsets) // 2, at, first = 0, last, place, runs = len(starts)
    cdef const Span* spans = <Span*>data_of(offsets)
    labels, flags = empty(count, OWNER_TYPE), empty(count, FLAG_TYPE)
    cdef int* label = <int*>data_of(labels)
    cdef u8* flag = <u8*>data_of(flags)
    cdef int owner
    for at in range(runs):
        owner, last = owners[at], count
        if at + 1 < runs:
            place = starts[at + 1]
            last = first_ending_after(spans, first, count, place)
            last += last < count and spans[last].start < place and first_solid(text, spans[last]) < place
        for place in range(first, last):
            label[place] = owner
        first = last
    memset(flag, 0, count)
    first = 0
    for at in range(len(edges) // 2):
        first, place = first_ending_after(spans, first, count, edges[2 * at]), edges[2 * at + 1]
        last = first_ending_after(spans, first, count, place)
        last += last < count and spans[last].start < place
        memset(flag + first, 1, last - first)
    return labels, flags
