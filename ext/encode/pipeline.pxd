# Text to ids: added tokens, normalizers, added tokens again, pre-tokenizers, the model.

from cache.passages cimport Passages, Visit, fits_passages, keep_passage, recall_passage
from core.buffers cimport Buffer
from core.positions cimport to_code_points
from core.text cimport Span, Text, part, trace_input
from core.types cimport u8, u32, u64
from core.words cimport Words
from core.writer cimport TextBuffer
from encode.batches cimport Batch
from encode.misses cimport WORDS_PER_BATCH
from encode.offsets cimport locate_word, place_tokens
from encode.output cimport Output, OutputBuffers, add_located, is_complete, room_left
from encode.parts cimport encode_batch, end_with_word
from models.model cimport Model
from normalize.added cimport AddedTokens, Found, Specials, is_guarded, next_added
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
    # Each token's width, for offsets.pxd; NULL until offsets are asked for, and where widths do not add up.
    const u8* widths
    # Tells this pipeline's passages from those of any other.
    u64 identity[2]


cdef struct EncodeBuffers:
    TextBuffer input
    Buffer guards
    Buffer listed
    Buffer positions
    OutputBuffers output


cdef struct Job:
    const Pipeline* pipeline
    EncodeBuffers* buffers
    StepBuffers* step_buffers
    Batch* batch
    Chain chain
    Output output
    Specials specials
    # NULL when they are not cached.
    const Passages* passages
    u64 tenant[2]
    # A plain text is no chat until it has had an added token.
    bint is_chat
    u64 passages_found
    u64 passages_missed
    # The code points of the inputs so far.
    size_t chars


cdef inline int locate_words(Job* job, Text text, Words words) except -1 nogil:
    cdef const Model* model = &job.pipeline.model
    cdef size_t index
    if job.pipeline.widths != NULL:
        encode_batch(model, job.batch, text.data, &words, &job.output.ids)
        return place_tokens(model, job.pipeline.widths, text, words, job.batch, &job.output)
    for index in range(words.count):
        locate_word(model, part(text, words.starts[index], words.ends[index]), &job.batch.buffers, &job.output)
    return 0


cdef inline int number_words(Job* job, Text text, Words words) except -1 nogil:
    cdef Output* output = &job.output
    cdef size_t index, at, first = output.ids.count
    encode_batch(&job.pipeline.model, job.batch, text.data, &words, &output.ids)
    for index in range(words.count):
        for at in range(job.batch.id_starts[index], job.batch.id_starts[index + 1]):
            (<u32*>output.buffers.ids.data)[first + at] = output.word
        output.word += output.word_step
    return 0


cdef inline int take_words(void* taker, Text text, Words words) except -1 nogil:
    cdef Job* job = <Job*>taker
    cdef Words some
    cdef size_t used
    while words.count and not job.chain.stopped:
        some = Words(words.starts, words.ends, min(words.count, <size_t>WORDS_PER_BATCH, room_left(&job.output)))
        used = end_with_word(&job.pipeline.model, text.data, &some, words.count)
        if job.output.wants_offsets:
            locate_words(job, text, some)
        elif job.output.wants_words:
            number_words(job, text, some)
        else:
            encode_batch(&job.pipeline.model, job.batch, text.data, &some, &job.output.ids)
        job.chain.stopped = is_complete(&job.output)
        words = Words(words.starts + used, words.ends + used, words.count - used)
    return 0


cdef inline int encode_normalized(Job* job, Text text) except -1 nogil:
    normalize(job.pipeline.normalizers, job.pipeline.normalizer_count, &text, job.step_buffers)
    return encode_text(job, text, True)


cdef inline int encode_passage(Job* job, Text text) except -1 nogil:
    """Text between the added tokens that are matched before normalizing."""
    cdef Output* output = &job.output
    cdef size_t first = output.ids.count, dropped = output.dropped
    cdef bint starts_input = text.data == job.chain.input
    # The cache does not note where guards were.
    cdef bint is_guard_read = job.pipeline.normalized_tokens.trie.count and is_guarded(&job.specials, text, True)
    cdef bint is_one_off = is_guard_read or starts_input and not job.is_chat
    if job.passages == NULL or is_one_off or not fits_passages(job.passages, text):
        return encode_normalized(job, text)

    cdef Visit visit
    visit.text = text
    visit.reading.pipeline[0], visit.reading.pipeline[1] = job.pipeline.identity[0], job.pipeline.identity[1]
    visit.reading.tenant[0], visit.reading.tenant[1] = job.tenant[0], job.tenant[1]
    visit.reading.parse_special, visit.reading.starts_input = job.specials.parsed, starts_input
    if recall_passage(job.passages, &visit, &output.ids):
        job.passages_found += 1
        return 0
    job.passages_missed += 1
    encode_normalized(job, text)
    if visit.entry != NULL and not job.chain.stopped and output.dropped == dropped:
        keep_passage(job.passages, &visit, <u32*>output.buffers.ids.data + first, output.ids.count - first)
    return 0


cdef inline int encode_text(Job* job, Text text, bint normalized) except -1 nogil:
    """Takes out one of the two sets of added tokens, and sends on what lies between them."""
    cdef const AddedTokens* added = &job.pipeline.normalized_tokens if normalized else &job.pipeline.raw_tokens
    cdef Found found = Found(0, 0, 0, 0)
    cdef Specials specials = job.specials
    cdef Text between
    cdef size_t done
    cdef bint more = True
    while more and not job.chain.stopped:
        done = found.end
        more = next_added(added, text, &specials, &found)
        between = part(text, done, max(done, found.start if more else text.size))
        if normalized:
            pass_whole(&job.chain, 0, between)
        elif between.size:
            encode_passage(job, between)
        if more and found.start < found.end:
            add_located(&job.output, found.id, part(text, found.start, found.end), True)
        job.chain.stopped = is_complete(&job.output)
    return 0


cdef inline int encode_input(Job* job, Text input, size_t start, size_t chars) except -1 nogil:
    """Encodes from byte `start` on, which is `chars` code points. What comes before only says that it is not first."""
    cdef Output* output = &job.output
    cdef size_t first = output.dropped + output.ids.count, index
    cdef bint traces_guards = job.specials.guard_count and job.pipeline.normalized_tokens.trie.count
    if output.wants_offsets or job.pipeline.needs_sources or traces_guards:
        trace_input(&input, &job.buffers.input.sources)
    job.chain.input, job.chain.taker, job.specials.input = input.data, job, input.data
    job.chain.wants_parts = job.chain.take == take_words and not output.wants_words
    job.chain.stopped = is_complete(output)
    encode_text(job, part(input, start, input.size), False)
    cdef Span* spans = <Span*>output.buffers.offsets.data
    cdef u32 shift = job.chars - start
    if output.wants_offsets:
        first -= min(first, output.dropped)
        if start + chars != input.size:
            to_code_points(input, spans + first, output.ids.count - first, &job.buffers.positions)
        for index in range(first, output.ids.count if shift else first):
            spans[index] = Span(spans[index].start + shift, spans[index].end + shift)
    job.chars += chars
    return 0
