# Ids to text.
#
# The reference passes a list of token strings through each decoder in turn, and run_steps does the same. The
# compiler runs the leading steps on every token beforehand, so that most decoding is one copy per id.

from libc.string cimport memcmp

from core.buffers cimport Buffer, reserve
from core.byte_alphabet cimport byte_of_char
from core.codes cimport (
    DROP_EMPTY, DROP_REPEATS, EVERYWHERE, FIRST, JOIN, JOIN_BYTES, LAST, NOT_FIRST, REPAIR, REPLACE, SPACE_OUT, TRIM,
    UNSPELL_BYTES, Place,
)
from core.scan cimport ScanBuffers
from core.tables cimport Strings, string_at
from core.text cimport Span, Text, char_at, char_end, check_char, part, starts_with
from core.types cimport u8, u32
from core.writer cimport TextBuffer, Writer, extend, keep, put_char
from normalize.rewrite cimport replace_matches
from normalize.step cimport Step


cdef struct Decoder:
    Step* steps
    size_t step_count
    # The vocabulary with the added tokens, and a byte of flags for each id.
    Strings tokens
    const u8* flags
    # Each token after the steps before `joined_from`, which then goes on with the joined text. Empty when
    # the steps do not allow it.
    Strings pieces
    size_t joined_from
    # The first token is treated apart by these leading steps.
    size_t first_steps


cdef struct DecodeBuffers:
    Buffer ids
    TextBuffer text[2]
    Buffer ends[2]
    TextBuffer joined
    Buffer chars
    ScanBuffers scan


cdef struct Pieces:
    const u8* data
    const u32* ends
    size_t count
    # Which of the two buffers it is in.
    bint side


cdef struct PieceWriter:
    Writer text
    Buffer* ends
    size_t count


cdef inline Text piece_at(const Pieces* pieces, size_t index) noexcept nogil:
    cdef size_t start = pieces.ends[index - 1] if index else 0
    return Text(pieces.data + start, pieces.ends[index] - start, NULL)


cdef inline Text all_pieces(const Pieces* pieces) noexcept nogil:
    return Text(pieces.data, pieces.ends[pieces.count - 1] if pieces.count else 0, NULL)


cdef inline PieceWriter new_pieces(DecodeBuffers* buffers, bint side) noexcept nogil:
    return PieceWriter(Writer(&buffers.text[side], 0, False), &buffers.ends[side], 0)


cdef inline int end_piece(PieceWriter* writer, Text rest) except -1 nogil:
    keep(&writer.text, rest, 0, rest.size)
    (<u32*>reserve(writer.ends, (writer.count + 1) * sizeof(u32)))[writer.count] = writer.text.size
    writer.count += 1
    return 0


cdef inline int finish_pieces(PieceWriter* writer, bint side, Pieces* pieces) except -1 nogil:
    extend(&writer.text, 0)
    pieces[0] = Pieces(writer.text.buffer.data.data, <u32*>writer.ends.data, writer.count, side)
    return 0


cdef inline Text trim(const Step* step, Text text) noexcept nogil:
    cdef size_t size = step.content.size, left = step.left, right = step.right
    while left and size and starts_with(text, step.content):
        text, left = part(text, size, text.size), left - 1
    while right and 0 < size <= text.size and starts_with(part(text, text.size - size, text.size), step.content):
        text, right = part(text, 0, text.size - size), right - 1
    return text


cdef inline bint unspell_bytes(Text text, Writer* writer) except -1 nogil:
    """Writes the bytes that ByteLevel's characters stand for; nothing if the token has any other."""
    cdef size_t at = 0, start = writer.size
    cdef u32 char
    while at < text.size:
        char = char_at(text.data + at)
        if byte_of_char(char) < 0:
            writer.size = start
            return False
        extend(writer, 1)[0] = byte_of_char(char)
        at = char_end(text, at)
    return True


cdef inline size_t valid_size(Text text) noexcept nogil:
    cdef size_t at = 0
    while at < text.size and check_char(text, at) > 0:
        at += check_char(text, at)
    return at


cdef inline int edit_piece(const Step* step, Text text, ScanBuffers* scan, PieceWriter* writer) except -1 nogil:
    cdef size_t done = 0
    if step.kind == REPLACE:
        done = replace_matches(step, text, scan, &writer.text)
    elif step.kind == TRIM:
        text = trim(step, text)
    elif step.kind == SPACE_OUT:
        if step.left and starts_with(text, step.content):
            done = step.content.size
        else:
            put_char(&writer.text, c" ", Span(0, 0))
    elif step.kind == UNSPELL_BYTES and unspell_bytes(text, &writer.text):
        done = text.size
    elif step.kind == REPAIR:
        done = valid_size(text)
        while done < text.size:
            keep(&writer.text, text, 0, done)
            put_char(&writer.text, 0xFFFD, Span(0, 0))
            text = part(text, done - check_char(text, done), text.size)
            done = valid_size(text)
        done = 0
    return end_piece(writer, part(text, done, text.size))


cdef inline int hex_digit(u8 digit) noexcept nogil:
    return digit - c"0" if c"0" <= digit <= c"9" else (digit | 32) - c"a" + 10 if c"a" <= digit | 32 <= c"f" else -256


cdef inline int fallback_byte(Text token) noexcept nogil:
    """The byte of a token such as <0x0A>, or less than 0. The reference also reads <0x+A>."""
    if token.size != 6 or memcmp(token.data, b"<0x", 3) or token.data[5] != c">":
        return -1
    return (0 if token.data[3] == c"+" else 16 * hex_digit(token.data[3])) + hex_digit(token.data[4])


cdef inline int join_bytes(const Pieces* pieces, bint repairs, PieceWriter* writer) except -1 nogil:
    """A run of byte tokens becomes one piece or, if it is not UTF-8, one U+FFFD for each."""
    cdef size_t index = 0, start, size, _byte
    cdef Text nothing = Text(NULL, 0, NULL)
    while index < pieces.count:
        start = writer.text.size
        while index < pieces.count and fallback_byte(piece_at(pieces, index)) >= 0:
            extend(&writer.text, 1)[0] = fallback_byte(piece_at(pieces, index))
            index += 1
        size = writer.text.size - start
        if size == 0:
            end_piece(writer, piece_at(pieces, index))
            index += 1
        elif not repairs or valid_size(Text(writer.text.buffer.data.data + start, size, NULL)) == size:
            end_piece(writer, nothing)
        else:
            writer.text.size = start
            for _byte in range(size):
                put_char(&writer.text, 0xFFFD, Span(0, 0))
                end_piece(writer, nothing)
    return 0


cdef inline bint is_place(Place place, size_t index, size_t count) noexcept nogil:
    if place == FIRST or place == NOT_FIRST:
        return (index == 0) == (place == FIRST)
    return place == EVERYWHERE or (index == count - 1) == (place == LAST)


cdef inline bint is_repeat(const Pieces* pieces, size_t index) noexcept nogil:
    if index == 0:
        return False
    cdef Text piece = piece_at(pieces, index), last = piece_at(pieces, index - 1)
    return last.size == piece.size and starts_with(last, piece)


cdef inline int run_steps(
    const Step* steps, size_t count, bint repairs, Pieces* pieces, DecodeBuffers* buffers
) except -1 nogil:
    """Without `repairs`, bytes that are not UTF-8 are left as they are."""
    cdef const Step* step
    cdef PieceWriter writer
    cdef Text piece
    cdef size_t stage, index
    for stage in range(count):
        step = steps + stage
        writer = new_pieces(buffers, not pieces.side)
        if step.kind == REPAIR and not repairs:
            continue
        if step.kind == JOIN:
            end_piece(&writer, all_pieces(pieces))
        elif step.kind == JOIN_BYTES:
            join_bytes(pieces, repairs, &writer)
        else:
            for index in range(pieces.count):
                piece = piece_at(pieces, index)
                if step.kind == DROP_EMPTY and piece.size == 0:
                    continue
                if step.kind == DROP_REPEATS and is_repeat(pieces, index):
                    continue
                if is_place(step.place, index, pieces.count):
                    edit_piece(step, piece, &buffers.scan, &writer)
                else:
                    end_piece(&writer, piece)
        finish_pieces(&writer, not pieces.side, pieces)
    return 0


cdef inline int list_tokens(
    const Strings* tokens, const u32* ids, size_t count, DecodeBuffers* buffers, Pieces* pieces
) except -1 nogil:
    cdef PieceWriter writer = new_pieces(buffers, False)
    cdef size_t index
    for index in range(count):
        end_piece(&writer, string_at(tokens, ids[index]))
    return finish_pieces(&writer, False, pieces)


cdef inline int decode_stepwise(
    const Decoder* decoder, const u32* ids, size_t count, bint repairs, DecodeBuffers* buffers, Text* text
) except -1 nogil:
    cdef Pieces pieces
    list_tokens(&decoder.tokens, ids, count, buffers, &pieces)
    run_steps(decoder.steps, decoder.step_count, repairs, &pieces, buffers)
    text[0] = all_pieces(&pieces)
    return 0
