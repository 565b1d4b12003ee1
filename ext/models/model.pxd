# What the four models share, and the two that need no scratch: WordPiece and WordLevel.

from core.buffers cimport Buffer, copy_chunks
from core.codes cimport NO_ID, WORD_PROVEN, ModelKind
from core.errors cimport refuse_text
from core.tables cimport CharTable, Node, Trie, WordTable, descend, longest_prefix
from core.text cimport Span, Text, count_chars, part, source_of, starts_with
from core.types cimport u8, u32, u64
from core.writer cimport Writer, extend, keep, put
from simd.simd cimport load32, store32
from simd.words cimport PairTable


cdef struct WholeChars:
    # Each character's token, and above it an index into `rivals`. That has a bit for each byte before, then for each
    # byte after, that could merge with part of the character first. The first has none set.
    CharTable tokens
    const u64* rivals
    size_t rival_count


cdef struct FirstStep:
    # A character as a piece or as an unknown, and its node's link in the trie; 0 if no longer piece starts with it.
    double score
    u32 link
    u32 id


cdef struct Model:
    ModelKind kind
    # Tells its words from other models' in a cache.
    u32 salt
    # The vocabulary. Looked in first: most words are one token that was proven at compile time.
    WordTable words
    u32 unknown
    # The token of each byte, NO_ID where there is none; NULL without byte fallback.
    const u32* byte_tokens
    # Continuing-subword prefix and end-of-word suffix.
    Text prefix
    Text suffix
    # Metaspace, put off until a word misses the cache: the marker that stands for each space, and
    # whether a word that starts with neither gets one.
    Text marker
    bint marks_every_word
    # A word may come in parts, as encode/parts.pxd describes. Paths whose scores are closer than the margin are tied.
    bint takes_parts
    double tie_margin

    # BPE. `symbols` has the token of a character: plain, with the prefix, with the suffix, with both.
    CharTable symbols[4]
    bint symbols_are_bytes
    bint lacks_bytes
    bint fuses_unknowns
    bint drops_unknowns
    PairTable pairs
    # Where some merges are equally good and the leftmost wins: for each rank, the first of its equals.
    const u32* ties
    size_t tie_count
    # When symbols are bytes.
    WholeChars whole_chars

    # Unigram and WordPiece.
    Trie pieces
    # Unigram: each character's index in `first_steps`.
    CharTable step_of_char
    const FirstStep* first_steps
    size_t first_step_count
    const double* scores
    size_t score_count
    double unknown_score
    bint sums_floats
    size_t longest_word


cdef struct ModelBuffers:
    Buffer work
    Buffer merged
    Buffer sorted
    Buffer rows


cdef struct Tokens:
    u32* ids
    # The bytes of the word that each token covers; NULL when nobody asks.
    Span* extents
    size_t count


cdef inline void add_token(Tokens* tokens, u32 id, size_t start, size_t end) noexcept nogil:
    tokens.ids[tokens.count] = id
    if tokens.extents != NULL:
        tokens.extents[tokens.count] = Span(start, end)
    tokens.count += 1


cdef inline size_t most_tokens(const Model* model, size_t size) noexcept nogil:
    """Byte fallback spells out a character's prefix and suffix too."""
    return (size * (1 + model.prefix.size) + model.suffix.size) if model.byte_tokens != NULL else size


cdef inline int add_unknown(const Model* model, Tokens* tokens, size_t start, size_t end) except -1 nogil:
    if model.unknown == NO_ID:
        refuse_text("the text has something outside the vocabulary, and this tokenizer has no unknown token")
    add_token(tokens, model.unknown, start, end)
    return 0


cdef inline bint has_byte_tokens(const Model* model, Text text) noexcept nogil:
    cdef size_t at
    if model.byte_tokens == NULL:
        return False
    for at in range(text.size):
        if model.byte_tokens[text.data[at]] >= NO_ID:
            return False
    return True


cdef inline u32 proven_token(u32 entry) noexcept nogil:
    return entry & NO_ID if entry & WORD_PROVEN else NO_ID


cdef inline int write_marked(const Model* model, Text word, Writer* writer) except -1 nogil:
    cdef size_t at = word.data[0] == c" ", done = at
    if at or model.marks_every_word and not starts_with(word, model.marker):
        put(writer, model.marker, source_of(word, 0))
    # A word split off at spaces has no other.
    for at in range(at, 0 if model.marks_every_word else word.size):
        if word.data[at] == c" ":
            keep(writer, word, done, at)
            put(writer, model.marker, source_of(word, at))
            done = at + 1
    return keep(writer, word, done, word.size)


cdef inline int write_marked_plainly(const Model* model, Text word, Writer* writer) except -1 nogil:
    """Without sources, and without a branch for each space."""
    cdef size_t spaces = word.data[0] == c" "
    cdef u8* out
    if model.takes_parts:
        out = extend(writer, word.size + spaces * (model.marker.size - 1))
        store32(out, load32(model.marker.data))
        copy_chunks(out + spaces * model.marker.size, word.data + spaces, word.size - spaces)
        return 0
    if model.marks_every_word or model.marker.size > 4 or word.size > 64:
        return write_marked(model, word, writer)
    cdef u8* start = extend(writer, 4 * word.size)
    out = start
    cdef u32 marker = load32(model.marker.data) ^ c" ", is_space
    cdef size_t at, extra = model.marker.size - 1
    for at in range(word.size):
        is_space = -<u32>(word.data[at] == c" ")
        store32(out, word.data[at] ^ marker & is_space)
        out += 1 + (extra & is_space)
    writer.size -= 4 * word.size - (out - start)
    return 0


cdef inline int wordpiece(const Model* model, Text word, Tokens* tokens) except -1 nogil:
    """Longest piece first. A word with any part unmatched is one unknown token."""
    cdef const Node* root = model.pieces.nodes
    cdef size_t at = 0, length, first = tokens.count
    cdef u32 id
    if word.size > model.longest_word and count_chars(word) > model.longest_word:
        root = NULL
    while root != NULL:
        length = longest_prefix(&model.pieces, root, part(word, at, word.size), &id)
        if length == 0:
            break
        add_token(tokens, id, at, at + length)
        if at + length == word.size:
            return 0
        if at == 0:
            root = descend(&model.pieces, model.prefix)
        at += length
    tokens.count = first
    return add_unknown(model, tokens, 0, word.size)
