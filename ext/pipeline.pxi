# Text to ids: added tokens, normalizers, added tokens again, pre-tokenizers, the model.
#
# Each pre-tokenizer hands its words to the next as it finds them, so a long text is never split whole.

cdef enum:
    WINDOW_BYTES = 12288
    # A grammar's last words in a window may depend on what follows; no rule reaches back further.
    UNSETTLED_WORDS = 4


cdef struct Pipeline:
    AddedTokens raw_tokens
    AddedTokens normalized_tokens
    # The normalizers, then the pre-tokenizers.
    Step* steps
    size_t normalizer_count
    size_t step_count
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
    const u8* input
    bint parse_special
    bint wants_offsets
    Ids ids
    size_t spelled_count
    Writer spellings


cdef int add_located(Job* job, u32 id, Text text, bint spelled) except -1 nogil:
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


cdef int locate_word(Job* job, Text word) except -1 nogil:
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


cdef int pass_on(Job* job, size_t stage, Text text, Words words) except -1 nogil:
    """Gives words, none of them empty, to a pre-tokenizer or, after the last, to the model."""
    cdef size_t index
    cdef Text word
    if stage == job.pipeline.step_count and not job.wants_offsets:
        return encode_words(&job.pipeline.model, job.batch, text.data, words, &job.ids)
    for index in range(words.count):
        word = part(text, words.starts[index], words.ends[index])
        if stage == job.pipeline.step_count:
            locate_word(job, word)
        else:
            pre_tokenize(job, stage, word)
    return 0


cdef int pass_whole(Job* job, size_t stage, Text text) except -1 nogil:
    cdef u32 start = 0, end = text.size
    return pass_on(job, stage, text, Words(&start, &end, end > 0))


cdef void keep_cuts(const u64* cuts, const u8* text, Words* words) noexcept nogil:
    """Joins neighbours unless it is proven that no token spans the bytes where they meet."""
    cdef u32* starts = words.starts
    cdef size_t index, kept = 1
    cdef u32 start
    for index in range(1, words.count):
        start = starts[index]
        starts[kept] = start
        kept += has_bit(cuts, text[start - 1] << 8 | text[start])
    starts[kept] = starts[words.count]
    words.count = kept


cdef int split_grammar(Job* job, size_t stage, Text text) except -1 nogil:
    cdef const Step* step = job.pipeline.steps + stage
    cdef size_t reach = WINDOW_BYTES, size
    cdef Words words
    while True:
        size = char_before(text, reach) if text.size > reach + WINDOW_BYTES // 2 else text.size
        size = size or text.size
        find_words(&step.rules, part(text, 0, size), &job.step_buffers[stage].words, &words)
        if step.cuts != NULL and words.count:
            keep_cuts(step.cuts, text.data, &words)
        if size == text.size:
            return pass_on(job, stage + 1, text, words)
        if words.count <= UNSETTLED_WORDS:
            reach *= 2
            continue
        words.count -= UNSETTLED_WORDS
        pass_on(job, stage + 1, text, words)
        text = part(text, words.starts[words.count], text.size)
        reach = WINDOW_BYTES


cdef inline int add_word(WordBuffers* buffers, Words* words, size_t start, size_t end) except -1 nogil:
    if start < end:
        words.starts = <u32*>reserve(&buffers.starts, (words.count + 1) * sizeof(u32))
        words.ends = <u32*>reserve(&buffers.ends, (words.count + 1) * sizeof(u32))
        words.starts[words.count], words.ends[words.count] = start, end
        words.count += 1
    return 0


cdef inline bint joins(Behavior behavior, bint last_matched, bint matched) noexcept nogil:
    if behavior == CONTIGUOUS:
        return matched == last_matched
    if behavior == MERGED_WITH_PREVIOUS:
        return matched and not last_matched
    return behavior == MERGED_WITH_NEXT and last_matched and not matched


cdef int split_pattern(const Step* step, Text text, StepBuffers* buffers, Words* words) except -1 nogil:
    cdef size_t count = find_matches(&step.pattern, text, &buffers.scan), index, start = 0, at = 0, end
    cdef const Span* matches = <Span*>buffers.scan.matches.data
    cdef bint matched, last_matched = False
    # Even pieces are the text between matches, odd ones the matches.
    for index in range(2 * count + 1):
        end = matches[index // 2].end if index % 2 else matches[index // 2].start if index < 2 * count else text.size
        if end == at and index % 2 == 0:
            continue
        matched = index % 2 != step.invert
        if not joins(step.behavior, last_matched, matched):
            add_word(&buffers.words, words, start, at)
            start = end if matched and step.behavior == REMOVED else at
        at, last_matched = end, matched
    return add_word(&buffers.words, words, start, at)


cdef int split_length(const Step* step, Text text, WordBuffers* buffers, Words* words) except -1 nogil:
    cdef size_t start = 0, at = 0, length = 0
    while at < text.size:
        at = char_end(text, at)
        length += 1
        if length == step.left:
            add_word(buffers, words, start, at)
            start, length = at, 0
    return add_word(buffers, words, start, at)


cdef int split_scripts(const Step* step, Text text, WordBuffers* buffers, Words* words) except -1 nogil:
    """Characters of no script stay with the word before them; those before the first word are lost."""
    cdef size_t start = text.size, at = 0
    cdef u8 script, last = 0
    while at < text.size:
        script = char_class(&step.filter.classes, char_at(text.data + at))
        if script and script != last:
            add_word(buffers, words, start, at)
            start, last = at, script
        at = char_end(text, at)
    return add_word(buffers, words, start, at)


cdef int pre_tokenize(Job* job, size_t stage, Text text) except -1 nogil:
    cdef const Step* step = job.pipeline.steps + stage
    cdef StepBuffers* buffers = job.step_buffers + stage
    cdef Words words = Words(NULL, NULL, 0)
    if step.kind == SPLIT_GRAMMAR:
        return split_grammar(job, stage, text)
    if step.kind == SPLIT_PATTERN:
        split_pattern(step, text, buffers, &words)
    elif step.kind == SPLIT_LENGTH:
        split_length(step, text, &buffers.words, &words)
    elif step.kind == SPLIT_SCRIPTS:
        split_scripts(step, text, &buffers.words, &words)
    else:
        rewrite(step, &text, job.input, buffers)
        return pass_whole(job, stage + 1, text)
    return pass_on(job, stage + 1, text, words)


cdef int normalize(const Step* steps, size_t count, Text* text, StepBuffers* buffers) except -1 nogil:
    cdef size_t stage
    for stage in range(count):
        if text.size:
            rewrite(steps + stage, text, NULL, buffers + stage)
    return 0


cdef int encode_passage(Job* job, Text text, bint may_repeat) except -1 nogil:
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
    normalize(job.pipeline.steps, job.pipeline.normalizer_count, &normalized, job.step_buffers)
    encode_text(job, normalized, True)
    cdef Passage passage = Passage(text.size, job.ids.count - first, job.batch.words_seen - words, job.parse_special)
    if place != NULL:
        keep_passage(passages, place, passage, more_ids(&job.ids, 0) - passage.count, text)
    return 0


cdef int encode_text(Job* job, Text text, bint normalized) except -1 nogil:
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
            pass_whole(job, job.pipeline.normalizer_count, between)
        elif between.size:
            # Only the start of the input is treated apart, and a text without added tokens is no chat.
            encode_passage(job, between, done > 0)
        if more and found.start < found.end:
            add_located(job, found.id, part(text, found.start, found.end), True)
    return 0


cdef int number_chars(Text* text, Buffer* buffer) except -1 nogil:
    cdef Span* sources = <Span*>reserve(buffer, text.size * sizeof(Span))
    cdef size_t at
    cdef u32 count = 0
    for at in range(text.size):
        count += not is_continuation(text.data[at])
        sources[at] = Span(count - 1, count)
    text.sources = sources
    return 0
