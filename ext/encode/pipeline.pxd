# Text to ids: added tokens, normalizers, added tokens again, pre-tokenizers, the model.

from cache.passages cimport LONGEST_PASSAGE, Passage, Passages, find_passage, keep_passage, passage_ids, passage_place
from core.buffers cimport Buffer, reserve
from core.codes cimport NO_ID, UNIGRAM
from core.ids cimport Ids, add_ids, more_ids
from core.tables cimport find_word
from core.text cimport Span, Text, add_span, part
from core.types cimport u32
from core.words cimport Words
from core.writer cimport TextBuffer, Writer, finish, keep, rewriting
from encode.batches cimport Batch, BatchBuffers, encode_words
from models.model cimport Model, Tokens, add_token, most_tokens, proven_token, write_marked
from models.word cimport encode_word
from normalize.added cimport AddedTokens, Found, next_added
from normalize.rewrite cimport normalize
from normalize.step cimport Step, StepBuffers
from split.chain cimport Chain, pass_whole
from split.step cimport Split


cdef struct Pipeline:
    AddedTokens raw_tokens
    AddedTokens normalized_tokens
    Step* normalizers
    size_t normalizer_count
    Split* splits
    size_t split_count
    # Some step asks where its text came from, whether or not the caller wants offsets.
    bint needs_sources
    Model model


cdef struct EncodeBuffers:
    TextBuffer input
    Buffer ids
    Buffer offsets
    Buffer extents
    # Tokens whose text is not their vocabulary entry: each one's index, and where its text ends in `spellings`.
    Buffer spelled
    TextBuffer spellings


cdef struct Job:
    const Pipeline* pipeline
    EncodeBuffers* buffers
    StepBuffers* step_buffers
    Batch* batch
    Chain chain
    bint parse_special
    bint wants_offsets
    Ids ids
    size_t spelled_count
    Writer spellings


cdef inline int add_located(Job* job, u32 id, Text text, bint spelled) except -1 nogil:
    """Adds the token that covers a text."""
    more_ids(&job.ids, 1)[0] = id
    if job.wants_offsets:
        add_span(&job.buffers.offsets, job.ids.count, text.sources[0].start, text.sources[text.size - 1].end)
        if spelled:
            keep(&job.spellings, text, 0, text.size)
            add_span(&job.buffers.spelled, job.spelled_count, job.ids.count, job.spellings.size)
            job.spelled_count += 1
    job.ids.count += 1
    return 0


cdef inline int locate_word(Job* job, Text word) except -1 nogil:
    """The slower way through the model, which knows each token's extent."""
    cdef const Model* model = &job.pipeline.model
    cdef BatchBuffers* buffers = &job.batch.buffers
    cdef Writer writer = rewriting(word, &buffers.marked)
    if model.marker.size:
        write_marked(model, word, &writer)
        finish(&writer, &word)
    cdef size_t index, most = most_tokens(model, word.size)
    cdef Tokens tokens = Tokens(
        <u32*>reserve(&buffers.fresh, most * sizeof(u32)), <Span*>reserve(&job.buffers.extents, most * sizeof(Span)), 0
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
            job,
            id,
            part(word, min(<size_t>extent.start, word.size - 1), min(<size_t>extent.end, word.size)),
            model.kind == UNIGRAM and id == model.unknown,
        )
    return 0


cdef inline int take_words(void* taker, Text text, Words words) except -1 nogil:
    cdef Job* job = <Job*>taker
    cdef size_t index
    if not job.wants_offsets:
        return encode_words(&job.pipeline.model, job.batch, text.data, words, &job.ids)
    for index in range(words.count):
        locate_word(job, part(text, words.starts[index], words.ends[index]))
    return 0


cdef inline int encode_passage(Job* job, Text text, bint may_repeat) except -1 nogil:
    """Text between the added tokens that are matched before normalizing."""
    cdef Passages* passages = <Passages*>job.batch.cache.passages
    cdef const Passage* known
    cdef u32* place = NULL
    if may_repeat and passages != NULL and not job.wants_offsets and text.size <= LONGEST_PASSAGE:
        place = passage_place(passages, text)
        known = find_passage(passages, place[0], text, job.parse_special)
        if known != NULL:
            job.batch.words_seen += known.words
            return add_ids(&job.ids, passage_ids(known), known.count)

    cdef size_t first = job.ids.count, words = job.batch.words_seen
    cdef Text normalized = text
    normalize(job.pipeline.normalizers, job.pipeline.normalizer_count, &normalized, job.step_buffers)
    encode_text(job, normalized, True)
    cdef Passage passage = Passage(text.size, job.ids.count - first, job.batch.words_seen - words, job.parse_special)
    if place != NULL:
        keep_passage(passages, place, passage, more_ids(&job.ids, 0) - passage.count, text)
    return 0


cdef inline int encode_text(Job* job, Text text, bint normalized) except -1 nogil:
    """Takes out one of the two sets of added tokens, and sends on what lies between them."""
    cdef const AddedTokens* added = &job.pipeline.normalized_tokens if normalized else &job.pipeline.raw_tokens
    cdef Found found = Found(0, 0, 0, 0)
    cdef Text between
    cdef size_t done
    cdef bint more = True
    while more:
        done = found.end
        more = next_added(added, text, job.parse_special, &found)
        between = part(text, done, max(done, found.start if more else text.size))
        if normalized:
            pass_whole(&job.chain, 0, between)
        elif between.size:
            # Only the start of the input is treated apart, and a text without added tokens is no chat.
            encode_passage(job, between, done > 0)
        if more and found.start < found.end:
            add_located(job, found.id, part(text, found.start, found.end), True)
    return 0
