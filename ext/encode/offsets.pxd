# Where each token lies in its word.
#
# Nearly every token stands for as many bytes as it spells, its width. So words are encoded as usual, through the
# cache, and a running sum places their tokens:
#
#     word     " lower"       from byte 10
#     tokens   ▁low    er     a marker stands for one space
#     widths   4       2      so 10 to 14, and 14 to 16
#
# A token that may stand for something else, such as the unknown one, has width 0. Its word goes through the model
# again, the slower way that notes each token's extent.

from core.buffers cimport reserve
from core.codes cimport BPE, NO_ID, NO_RANK, UNIGRAM
from core.tables cimport char_value, find_word, slot_left, slot_right, string_at
from core.text cimport (
    COPIED, Span, Stretch, Text, char_at, char_before, char_end, find_stretch, part, source_span, starts_with,
)
from core.types cimport u8, u32, u64
from core.words cimport Words
from core.writer cimport Writer, finish, rewriting
from encode.misses cimport MissBuffers
from encode.output cimport Output, add_located
from models.bpe cimport merged_token
from models.model cimport Model, Tokens, add_token, most_tokens, proven_token, write_marked
from models.word cimport encode_word
from split.matches cimport memmem

cdef enum:
    # While the widths are measured: a token that stands in for what the vocabulary lacks.
    STAND_IN = 255


cdef inline size_t spelled_width(const Model* model, Text token) noexcept nogil:
    cdef size_t at, width = token.size
    for at in range(token.size if model.marker.size else 0):
        if token.data[at] == model.marker.data[0] and starts_with(part(token, at, token.size), model.marker):
            width -= model.marker.size - 1
    return width if width < STAND_IN else 0


cdef inline bint merges_stand_in(const Model* model, const u8* widths) noexcept nogil:
    """Whether a merge uses or makes one."""
    cdef size_t index, count = model.words.words.count
    cdef u64 slot, left, right, made
    for index in range(model.pairs.count):
        slot = model.pairs.slots[index]
        left, right, made = slot_left(slot), slot_right(slot), merged_token(model, slot & NO_RANK)
        if max(left, right, made) < count and max(widths[left], widths[right], widths[made]) == STAND_IN:
            return True
    return False


cdef inline bint measure_widths(const Model* model, u8* widths) noexcept nogil:
    """One for each token. False if the model's words may have bytes that no width accounts for."""
    cdef size_t id, byte, count = model.words.words.count, byte_count = 0
    for id in range(count):
        widths[id] = spelled_width(model, string_at(&model.words.words, id))
    for byte in range(256 if model.byte_tokens != NULL else 0):
        if model.byte_tokens[byte] < count:
            widths[model.byte_tokens[byte]] = STAND_IN
            byte_count += 1
    if model.unknown < count:
        widths[model.unknown] = STAND_IN
    if model.kind == BPE:
        if model.prefix.size or model.suffix.size or merges_stand_in(model, widths):
            return False
        if model.drops_unknowns and not model.symbols_are_bytes and byte_count < 256:
            return False
        if model.marker.size and char_value(&model.symbols[0], char_at(model.marker.data)) >= NO_ID:
            return False
    for id in range(count):
        if widths[id] == STAND_IN:
            # BPE gives a byte's token just that byte, unless the token's own name encodes to it too.
            widths[id] = model.kind == BPE and id != model.unknown and (
                proven_token(find_word(&model.words, string_at(&model.words.words, id))) == NO_ID
            )
    return True


cdef inline size_t words_with_widths(const Model* model, const u8* text, Words words) noexcept nogil:
    """How many come before the first that has a marker of its own, or a byte that the model drops."""
    cdef size_t at = words.starts[0], end = words.ends[words.count - 1], count = 0
    cdef const u8* marker
    if model.lacks_bytes:
        while at < end and (<const u32*>model.symbols[0].values)[text[at]] < NO_ID:
            at += 1
        end, at = at, words.starts[0]
    if model.marker.size:
        marker = <const u8*>memmem(text + at, end - at, model.marker.data, model.marker.size)
        end = end if marker == NULL else marker - text
    if end == words.ends[words.count - 1]:
        return words.count
    while words.ends[count] <= end:
        count += 1
    return count


cdef inline int locate_word(const Model* model, Text word, MissBuffers* buffers, Output* output) except -1 nogil:
    cdef Writer writer = rewriting(word, &buffers.marked)
    if model.marker.size:
        write_marked(model, word, &writer)
        finish(&writer, &word)
    cdef size_t index, most = most_tokens(model, word.size)
    cdef Tokens tokens = Tokens(
        <u32*>reserve(&buffers.fresh, most * sizeof(u32)), <Span*>reserve(&buffers.extents, most * sizeof(Span)), 0
    )
    cdef u32 id = proven_token(find_word(&model.words, word))
    if id != NO_ID:
        add_token(&tokens, id, 0, word.size)
    else:
        encode_word(model, word, &buffers.model, &tokens)
    cdef Span extent
    for index in range(tokens.count):
        id, extent = tokens.ids[index], tokens.extents[index]
        add_located(
            output,
            id,
            part(word, min(<size_t>extent.start, word.size - 1), min(<size_t>extent.end, word.size)),
            model.kind == UNIGRAM and id == model.unknown,
        )
    return 0


cdef inline void trace_spans(Text text, Span* spans, size_t count) noexcept nogil:
    """Turns places in a text into places in the input."""
    cdef size_t index = 0, origin = text.data - text.sources.data
    cdef const Stretch* stretch
    cdef u32 shift, end
    while index < count:
        stretch = find_stretch(text.sources, origin + spans[index].start)
        shift, end = stretch.source.start - stretch.at + origin, stretch[1].at - origin
        if stretch.source.end != COPIED or spans[index].end > end:
            spans[index] = source_span(text, spans[index].start, spans[index].end)
            index += 1
            continue
        while index < count and spans[index].end <= end:
            spans[index] = Span(spans[index].start + shift, spans[index].end + shift)
            index += 1


cdef inline size_t sum_widths(
    const Model* model, const u8* widths, const u8* text, Words words, const u32* ids, size_t count, Span* spans,
    size_t* placed,
) noexcept nogil:
    """Places the tokens of words up to the first that has one without a width, and counts those words."""
    cdef size_t word, index = 0, known = model.words.words.count, prefix = model.prefix.size
    cdef Py_ssize_t start, end, at, width, unspelled
    cdef bint marks = model.marks_every_word
    for word in range(words.count):
        placed[0] = index
        start, end = words.starts[word], words.ends[word]
        # A marker that the model adds counts as part of the first byte.
        at, unspelled = start - (marks and text[start] != c" "), 0
        while at < end:
            width = (widths[ids[index]] if index < count and ids[index] < known else 0) - unspelled
            if width <= 0 or at + width > end:
                return word
            spans[index] = Span(max(at, start), max(at + width, start + 1))
            at, index, unspelled = at + width, index + 1, prefix
    placed[0] = index
    return words.count


cdef inline int place_tokens(
    const Model* model, const u8* widths, Text text, Words words, size_t first, MissBuffers* buffers, Output* output
) except -1 nogil:
    """Gives offsets to the output's tokens from `first` on, which are those of the words."""
    cdef size_t end = output.ids.count, done, placed = 0
    cdef Span* spans
    output.ids.count = first
    while words.count:
        first = output.ids.count
        spans = <Span*>reserve(&output.buffers.offsets, max(first, end) * sizeof(Span)) + first
        done = sum_widths(
            model, widths, text.data, words,
            <u32*>output.buffers.ids.data + first, end - min(first, end), spans, &placed
        )
        trace_spans(text, spans, placed)
        output.ids.count += placed
        if done < words.count:
            locate_word(model, part(text, words.starts[done], words.ends[done]), buffers, output)
            done += 1
        words = Words(words.starts + done, words.ends + done, words.count - done)
    return 0


cdef inline bint is_blank(u32 char) noexcept nogil:
    """White_Space, and ByteLevel's spelling of U+0020."""
    if char <= 0x120:
        return char in (0x120, 0x20, 0x85, 0xA0) or 9 <= char <= 13
    return char in (0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000) or 0x2000 <= char <= 0x200A


cdef inline Span without_blanks(Span span, Text token, bint keeps_prefix) noexcept nogil:
    """A token's offsets as a post-processor trims them."""
    cdef size_t at = 0, leading = 0, trailing = 0
    while at < token.size and is_blank(char_at(token.data + at)):
        at, leading = char_end(token, at), leading + 1
    at = token.size
    while at and is_blank(char_at(token.data + char_before(token, at))):
        at, trailing = char_before(token, at), trailing + 1
    if leading and not (keeps_prefix and leading == 1):
        span.start = min(span.start + leading, span.end)
    if 0 < trailing <= span.end:
        span.end = max(span.end - trailing, span.start)
    return span
