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

from libc.string cimport memchr, memset

from core.buffers cimport reserve
from core.codes cimport BPE, NO_ID, NO_RANK, UNIGRAM
from core.tables cimport char_value, find_word, slot_left, slot_right, string_at
from core.text cimport (
    COPIED, Span, Stretch, Text, char_at, char_before, char_end, find_stretch, part, source_span, starts_with,
)
from core.types cimport u8, u32, u64
from core.words cimport Words
from core.writer cimport Writer, finish, rewriting
from encode.batches cimport Batch
from encode.misses cimport MissBuffers
from encode.output cimport Output, add_located
from encode.parts cimport continues_word, is_marked, marker_of
from models.bpe cimport merged_token
from models.model cimport Model, Tokens, add_token, most_tokens, proven_token, write_marked
from models.word cimport encode_word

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
    """One for each token, and a 0 after them. False if the model's words may have bytes that no width accounts for."""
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
    if origin == 0 and text.sources.count == 1 and text.sources.stretches.source.start == 0:
        if text.sources.stretches.source.end == COPIED:
            return
    cdef const Stretch* stretch
    cdef u32 shift, end
    while index < count:
        stretch = find_stretch(text.sources, origin + spans[index].start)
        shift, end = stretch.source.start - stretch.at + origin, stretch[1].at - origin
        if stretch.source.end != COPIED and spans[index].end <= end:
            spans[index] = stretch.source
            index += 1
            continue
        if spans[index].end > end:
            spans[index] = source_span(text, spans[index].start, spans[index].end)
            index += 1
            continue
        while index < count and spans[index].end <= end:
            spans[index] = Span(spans[index].start + shift, spans[index].end + shift)
            index += 1


cdef inline size_t place_whole_words(Words words, const u32* id_starts, Span* spans, u32* others) noexcept nogil:
    """Gives each word's first token the whole word. Lists and counts the words that are not just one token."""
    cdef size_t index, count = 0, first, following = 0
    for index in range(words.count):
        first, following = following, id_starts[index + 1]
        spans[first], others[count] = Span(words.starts[index], words.ends[index]), index
        count += following - first != 1
    return count


cdef inline bint sum_widths(
    const Model* model, const u8* widths, Span word, bint adds_marker, const u32* ids, size_t count, Span* spans
) noexcept nogil:
    """Places one word's tokens. False if one has no width, or they do not add up to the word."""
    cdef size_t index, known = model.words.words.count
    # A marker that the model adds counts as part of the first byte.
    cdef Py_ssize_t start = word.start, at = start - adds_marker, width, unspelled = 0, least = 1
    for index in range(count):
        width = widths[min(<size_t>ids[index], known)] - unspelled
        spans[index] = Span(max(at, start), max(at + width, start + 1))
        at, least, unspelled = at + width, min(least, width), model.prefix.size
    return least > 0 and at == word.end and count > 0


cdef inline void doubt_unknowns(
    const Model* model, Words words, const u32* id_starts, const u32* ids, u8* doubts
) noexcept nogil:
    """Marks the words that start with Unigram's unknown token, whose text has to be noted."""
    cdef size_t index
    cdef u32 unknown = model.unknown, found = 0
    for index in range(id_starts[words.count] if model.kind == UNIGRAM else 0):
        found |= -<u32>(ids[index] == unknown)
    for index in range(words.count if found else 0):
        doubts[index] |= ids[id_starts[index]] == unknown


cdef inline void doubt_bytes(const Model* model, const u8* text, Words words, u8* doubts) noexcept nogil:
    """Marks the words that have a marker of their own, or a byte that the model drops."""
    cdef size_t at, word = 0, end = words.ends[words.count - 1]
    cdef const u8* marker
    for at in range(words.starts[0], end if model.lacks_bytes else 0):
        if (<const u32*>model.symbols[0].values)[text[at]] >= NO_ID:
            while words.ends[word] <= at:
                word += 1
            doubts[word] = True
    at, word = words.starts[0], 0
    while model.marker.size and at < end:
        marker = <const u8*>memchr(text + at, model.marker.data[0], end - at)
        if marker == NULL:
            break
        at = marker - text + 1
        if is_marked(marker_of(model), marker):
            while words.ends[word] < at:
                word += 1
            doubts[word] = True


cdef inline int place_tokens(
    const Model* model, const u8* widths, Text text, Words words, Batch* batch, Output* output
) except -1 nogil:
    """Gives offsets to the output's last tokens, which are those of the batch."""
    cdef const u32* id_starts = batch.id_starts
    cdef size_t first = output.ids.count - id_starts[words.count], done = 0, start, end
    cdef Span* spans = <Span*>reserve(&output.buffers.offsets, (output.ids.count + 1) * sizeof(Span)) + first
    cdef const u32* ids = <u32*>output.buffers.ids.data + first
    cdef u8* doubts = <u8*>memset(batch.places, 0, words.count)
    cdef size_t index, word
    cdef bint adds_marker
    cdef Span whole
    doubts[words.count] = True
    for index in range(place_whole_words(words, id_starts, spans, batch.numbers)):
        word = batch.numbers[index]
        start, end = id_starts[word], id_starts[word + 1]
        adds_marker = model.marks_every_word and text.data[words.starts[word]] != c" " and not (
            model.takes_parts and word and words.starts[word] == words.ends[word - 1]
        )
        whole = Span(words.starts[word], words.ends[word])
        doubts[word] = not sum_widths(model, widths, whole, adds_marker, ids + start, end - start, spans + start)
    doubt_unknowns(model, words, id_starts, ids, doubts)
    doubt_bytes(model, text.data, words, doubts)
    while True:
        start = end = <u8*>memchr(doubts + done, True, words.count + 1 - done) - doubts
        while start < words.count and continues_word(model, text.data, words, start):
            start -= 1
        spans = <Span*>output.buffers.offsets.data + first
        trace_spans(text, spans + id_starts[done], id_starts[start] - id_starts[done])
        output.ids.count = first + id_starts[start]
        if start == words.count:
            return 0
        done = end + 1
        while done < words.count and continues_word(model, text.data, words, done):
            done += 1
        locate_word(model, part(text, words.starts[start], words.ends[done - 1]), &batch.buffers, output)
        if output.ids.count != first + id_starts[done]:
            # Only tables that contradict one another get here.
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
