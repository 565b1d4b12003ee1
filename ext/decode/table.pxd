# Ids to text by one copy for each, from the table of what the decoder's leading steps make of every token.

from libc.string cimport memcpy

from core.buffers cimport reserve
from core.codes cimport TOKEN_MISSING, TOKEN_SPECIAL
from core.tables cimport Strings, string_at
from core.text cimport Span, Text
from core.types cimport u8, u32
from core.writer cimport Writer, put
from decode.steps cimport DecodeBuffers, Decoder, Pieces, all_pieces, list_tokens, run_steps, trim


cdef inline int decode_from_table(
    const Decoder* decoder, const u32* ids, size_t count, DecodeBuffers* buffers, Text* text
) except -1 nogil:
    """Bytes that are not UTF-8 are left as they are."""
    cdef Writer writer = Writer(&buffers.joined, 0, False)
    cdef Strings table = decoder.pieces
    cdef Pieces first
    cdef Text piece
    cdef size_t index = 0
    if count and decoder.first_steps:
        list_tokens(&decoder.tokens, ids, 1, buffers, &first)
        run_steps(decoder.steps, decoder.first_steps, False, &first, buffers)
        put(&writer, all_pieces(&first), Span(0, 0))
        index = 1
    cdef size_t size = writer.size
    cdef u8* out = <u8*>reserve(&buffers.joined.data, size + 16 * count)
    for index in range(index, count):
        piece = string_at(&table, ids[index])
        if piece.size <= 16:
            memcpy(out + size, piece.data, 16)
        else:
            out = <u8*>reserve(&buffers.joined.data, size + piece.size + 16 * (count - index))
            memcpy(out + size, piece.data, piece.size)
        size += piece.size
    text[0] = Text(out, size, NULL)
    for index in range(decoder.joined_from, decoder.step_count):
        text[0] = trim(decoder.steps + index, text[0])
    return 0


cdef inline Py_ssize_t drop_skipped(const Decoder* decoder, u32* ids, size_t count, bint skip_special) noexcept nogil:
    """The number of ids left, or minus one minus the first id that is not in the vocabulary."""
    cdef size_t index, kept = 0
    cdef u8 unusual = TOKEN_MISSING | (TOKEN_SPECIAL if skip_special else 0), flags
    for index in range(count):
        flags = decoder.flags[ids[index]] if ids[index] < decoder.tokens.count else TOKEN_MISSING
        if not flags & unusual:
            ids[kept] = ids[index]
            kept += 1
        elif flags & TOKEN_MISSING:
            return -1 - <Py_ssize_t>ids[index]
    return kept
