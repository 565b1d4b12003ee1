# The kernels as Python sees them. Uses results/, loader.pxi, memory.pxi, plan.pxi and scratch.pxi.

from cpython.contextvars cimport get_value
from libc.stdint cimport SIZE_MAX
from libc.string cimport memcpy, memset

from binding.spans cimport encode_bytes, encode_chars, encode_spans, encode_string, exact_string, size_of_spans
from binding.strings cimport Chars, chars_of, decode_utf8, to_str, to_utf8
from cache.passages cimport count_visits
from core.buffers cimport Buffer, reserve
from core.ids cimport add_ids
from core.tables cimport Strings, WordTable, find_word, string_at
from core.text cimport Span, Text
from core.types cimport u8, u32, u64
from decode.steps cimport DecodeBuffers, Decoder, decode_stepwise
from decode.table cimport decode_from_table, drop_skipped
from encode.offsets cimport measure_widths, without_blanks
from encode.output cimport Output, Spelling, drop_surplus, spelling_size
from encode.pipeline cimport Job, Pipeline, take_words
from encode.reaches cimport has_reaches, measure_reaches, sum_reaches
from normalize.growth cimport step_growth
from normalize.rewrite cimport normalize

cimport core.codes as codes
cimport split.codes as split_codes
cimport cython

from tokmap.errors import InputError

cdef enum Wanted:
    WANTS_IDS
    WANTS_IDS_IN_TEMPLATE
    WANTS_OFFSETS
    WANTS_IDS_AND_OFFSETS
    WANTS_ROWS
    WANTS_ROWS_IN_TEMPLATE
    WANTS_WORDS
    WANTS_COUNT

cdef struct Listed:
    Chars chars
    size_t start
    size_t count

cdef u64 pipelines_opened = 0


cdef size_t as_limit(limit) except? 0:
    return SIZE_MAX if limit is None or limit >> 62 else limit


cdef Listed* list_strings(Job* job, tuple strings) except NULL:
    cdef Listed* listed = <Listed*>reserve(&job.buffers.listed, len(strings) * sizeof(Listed))
    cdef Py_ssize_t index
    for index in range(len(strings)):
        listed[index].chars = chars_of(strings[index])
    return listed


cdef int encode_split(Job* job, tuple words) except -1:
    """Each word is encoded as a text of its own, and its offsets count from its own start."""
    cdef Listed* listed = list_strings(job, words)
    cdef size_t index, count = len(words)
    with nogil:
        for index in range(count):
            job.chars, job.output.word, job.output.word_step = 0, index, 0
            encode_chars(job, listed[index].chars)
            if job.chain.stopped:
                break
    return 0


def spans_size(list spans not None):
    """The bytes of their texts in UTF-8, and one for each id."""
    return size_of_spans(spans)


@cython.final
cdef class Kernels:
    """A tokenizer over a mapped file. Safe to call from many threads.

    A text is a str, a list of spans, a tuple of words or a buffer of UTF-8.
    `limit` keeps only a text's first tokens, or with `keep_last` its last.
    """

    # If set, it is called with each text in which special tokens are parsed and the limit of its ids, and gives
    # what to encode in its place.
    cdef public object rewrite
    cdef Loader loader
    cdef dict plan
    cdef Pipeline pipeline
    cdef Decoder decoder
    cdef WordTable names
    cdef bint repairs_at_end
    cdef bint parses_special
    cdef bint cache
    cdef bint has_digest
    cdef bint has_widths
    cdef const u8* reaches
    cdef const u32* template_ids
    cdef size_t ids_before
    cdef size_t ids_around
    cdef u64 words_seen
    cdef u64 words_missed
    cdef TokenNames token_names
    # A note that runtime/passage.py keeps here.
    cdef public bint were_offsets_read

    def __cinit__(self, file, dict sections, dict plan, bint cache=True):
        global pipelines_opened
        self.loader, self.plan = Loader(file, sections), plan
        read_pipeline(self.loader, plan, &self.pipeline)
        read_decoder(self.loader, plan["decoder"], &self.decoder)
        self.loader.words(plan["names"], &self.names)
        self.repairs_at_end = plan["decoder"]["repairs_at_end"]
        self.parses_special = plan.get("parses_special_tokens", True)
        self.template_ids = <const u32*>self.loader.array(plan["template_ids"], sizeof(u32), 0, &self.ids_around)
        self.ids_before = min(<size_t>plan["ids_before"], self.ids_around)
        self.cache = cache
        self.pipeline.model.salt = take_salt() if cache else 0
        pipelines_opened += 1
        self.pipeline.identity[0] = pipelines_opened

    def __dealloc__(self):
        if self.pipeline.model.salt and spent_salts is not None:
            spent_salts.append(self.pipeline.model.salt)

    @property
    def uses_regex(self):
        return self.loader.uses_regex

    @property
    def vocab_size(self):
        return self.decoder.tokens.count

    def cache_stats(self):
        """The words that were found in a cache, and the others."""
        return self.words_seen - self.words_missed, self.words_missed

    def step_growths(self):
        """For each step before the model, the most bytes that it writes for one; 0 for a step that splits."""
        cdef const Pipeline* pipeline = &self.pipeline
        return [step_growth(pipeline.normalizers + at) for at in range(pipeline.normalizer_count)] + [
            step_growth(&pipeline.splits[at].rewrite) if pipeline.splits[at].kind == split_codes.REWRITE else 0
            for at in range(pipeline.split_count)
        ]

    cdef int take_digest(self) except -1:
        """Within a process a serial number tells pipelines apart. Between processes only their content can."""
        from xxhash import xxh3_128
        digest = xxh3_128(<object>self.loader.file.obj)
        digest.update(ascii((self.plan, self.loader.sections)).encode())
        cdef bytes identity = digest.digest()
        memcpy(self.pipeline.identity, <char*>identity, sizeof(self.pipeline.identity))
        self.has_digest = True
        return 0

    cdef int take_widths(self) except -1:
        cdef size_t count = self.pipeline.model.words.words.count
        cdef u8* widths = <u8*>self.loader.zeroed(2 * count + 2)
        if measure_widths(&self.pipeline.model, widths):
            self.pipeline.widths = widths
            if has_reaches(&self.pipeline):
                measure_reaches(&self.pipeline, widths + count + 1)
                self.reaches = widths + count + 1
        self.has_widths = True
        return 0

    cdef Scratch begin(
        self, Job* job, PassageMemory memory, Wanted wanted, bint parse_special, size_t limit, bint keep_last
    ):
        self.loader.check()
        cdef bytes tenant = get_value(passage_tenant)
        cdef bint wants_offsets = WANTS_OFFSETS <= wanted <= WANTS_ROWS_IN_TEMPLATE
        cdef bint has_passages = self.cache and tenant is not None and not wants_offsets and wanted != WANTS_WORDS
        if has_passages and memory.is_shared and not self.has_digest:
            self.take_digest()
        if wants_offsets and not self.has_widths:
            self.take_widths()
        cdef Scratch scratch = take_scratch(self.pipeline.normalizer_count, self.pipeline.split_count)
        memset(job, 0, sizeof(Job))
        job.pipeline, job.buffers, job.batch = &self.pipeline, &scratch.encoding, scratch.batch
        job.step_buffers, job.chain.buffers, job.chain.take = scratch.steps, scratch.splits, take_words
        job.chain.steps, job.chain.count = self.pipeline.splits, self.pipeline.split_count
        job.specials.parsed = parse_special and self.parses_special
        if has_passages:
            job.passages = &memory.passages
            memcpy(job.tenant, <char*>tenant, min(<size_t>len(tenant), sizeof(job.tenant)))
        job.output.buffers, job.output.ids.buffer = &job.buffers.output, &job.buffers.output.ids
        job.output.limit, job.output.keeps_last = limit, keep_last and limit != SIZE_MAX
        job.output.wants_offsets = wants_offsets
        if wanted == WANTS_WORDS:
            job.output.wants_words, job.output.word_step = True, 1
            # Cuts that only serve the cache make no words.
            job.chain.count -= job.chain.count and job.chain.steps[job.chain.count - 1].cuts != NULL
        job.batch.words_seen = job.batch.words_missed = 0
        return scratch

    cdef int end(self, Job* job, Scratch scratch) except -1:
        self.words_seen += job.batch.words_seen
        self.words_missed += job.batch.words_missed
        count_visits(job.passages, job.passages_found, job.passages_missed)
        give_back(scratch)
        return self.loader.check()

    cdef int open_template(self, Output* output, bint template) except -1 nogil:
        add_ids(&output.ids, self.template_ids, self.ids_before if template else 0)
        output.first = output.ids.count
        return 0

    cdef int close_template(self, Output* output, bint template) except -1 nogil:
        drop_surplus(output)
        cdef size_t count = self.ids_around - self.ids_before if template else 0
        return add_ids(&output.ids, self.template_ids + self.ids_before, count)

    cdef object run(self, text, Wanted wanted, bint parse_special, size_t limit, bint keep_last):
        cdef PassageMemory memory = passage_memory
        cdef Job job
        if self.rewrite is not None and parse_special:
            text = self.rewrite(text, limit if wanted <= WANTS_IDS_IN_TEMPLATE and limit != SIZE_MAX else None)
        cdef bint template = wanted in (WANTS_IDS_IN_TEMPLATE, WANTS_ROWS_IN_TEMPLATE)
        scratch = self.begin(&job, memory, wanted, parse_special, limit, keep_last)
        try:
            self.open_template(&job.output, template)
            if isinstance(text, str):
                encode_string(&job, exact_string(text))
            elif isinstance(text, list):
                encode_spans(&job, tuple(<list>text))
            elif type(text) is tuple:
                encode_split(&job, tuple([exact_string(word) for word in <tuple>text]))
            else:
                encode_bytes(&job, text)
            self.close_template(&job.output, template)
            return self.result(&job.output, wanted)
        finally:
            self.end(&job, scratch)

    def encode_each(self, texts, bint template, bint parse_special, limit=None, bint keep_last=False):
        """`encode` for each of some strings. The GIL is released only once, so that threads seldom wait for it."""
        cdef tuple strings = tuple([exact_string(text) for text in texts])
        if self.rewrite is not None:
            return [self.encode(text, template, parse_special, limit, keep_last) for text in strings]
        cdef PassageMemory memory = passage_memory
        cdef size_t index, count = len(strings)
        cdef Listed* listed
        cdef const u32* ids
        cdef Job job
        scratch = self.begin(&job, memory, WANTS_IDS, parse_special, as_limit(limit), keep_last)
        try:
            listed = list_strings(&job, strings)
            with nogil:
                for index in range(count):
                    listed[index].start = job.output.ids.count
                    self.open_template(&job.output, template)
                    encode_chars(&job, listed[index].chars)
                    self.close_template(&job.output, template)
                    listed[index].count = job.output.ids.count - listed[index].start
            if count == 1:
                return [array_from(&job.buffers.output.ids, listed.count)]
            ids = <u32*>job.buffers.output.ids.data
            return [new_array(ids + listed[index].start, listed[index].count) for index in range(count)]
        finally:
            self.end(&job, scratch)

    cdef object result(self, Output* output, Wanted wanted):
        if wanted == WANTS_COUNT:
            return output.dropped + output.ids.count
        if not output.wants_offsets:
            return array_from(&output.buffers.ids, output.ids.count)
        if wanted >= WANTS_ROWS:
            return self.ids_and_rows(output, wanted == WANTS_ROWS_IN_TEMPLATE)
        cdef const Spelling* spelling
        cdef size_t at = 0
        spellings = {}
        while at < output.spellings_size:
            spelling = <Spelling*>(output.buffers.spellings.data + at)
            if spelling.index - output.dropped < output.ids.count:
                spellings[spelling.index - output.dropped] = decode_utf8(
                    Text(<u8*>(spelling + 1), spelling.size, NULL), "replace"
                )
            at += spelling_size(spelling.size)
        offsets = array_from(&output.buffers.offsets, 2 * output.ids.count, False)
        if wanted == WANTS_OFFSETS:
            return offsets, spellings
        return array_from(&output.buffers.ids, output.ids.count, False), offsets, spellings

    cdef tuple ids_and_rows(self, Output* output, bint template):
        cdef size_t count = output.ids.count, after = self.ids_around - self.ids_before if template else 0
        cdef u8* spans = <u8*>reserve(&output.buffers.offsets, count * sizeof(Span))
        cdef u32* copy
        memset(spans, 0, output.first * sizeof(Span))
        memset(spans + (count - after) * sizeof(Span), 0, after * sizeof(Span))
        rows = result_array(2 * count, &copy, True)
        memcpy(copy, spans, count * sizeof(Span))
        return array_from(&output.buffers.ids, count), rows

    def encode(self, text, bint template, bint parse_special, limit=None, bint keep_last=False):
        """With `template`, the post-processor's ids go around those that are kept."""
        cdef Wanted wanted = WANTS_IDS_IN_TEMPLATE if template else WANTS_IDS
        return self.run(text, wanted, parse_special, as_limit(limit), keep_last)

    def locate(self, text, bint parse_special, limit=None, bint keep_last=False):
        """The tokens' offsets as one flat array, and by index the text of those that differ from their names."""
        return self.run(text, WANTS_OFFSETS, parse_special, as_limit(limit), keep_last)

    def encode_and_locate(self, text, bint parse_special, limit=None, bint keep_last=False):
        """The ids without the template, and then what `locate` gives, in one pass."""
        return self.run(text, WANTS_IDS_AND_OFFSETS, parse_special, as_limit(limit), keep_last)

    def encode_with_rows(self, text, bint template):
        """As `encode`, and a row of offsets for each id; zeros for the template's."""
        return self.run(text, WANTS_ROWS_IN_TEMPLATE if template else WANTS_ROWS, True, SIZE_MAX, False)

    def word_ids(self, text, bint parse_special, limit=None, bint keep_last=False):
        """For each token, the number of the word that it is part of. An added token is a word too."""
        return self.run(text, WANTS_WORDS, parse_special, as_limit(limit), keep_last)

    @property
    def places_ids(self):
        """Whether `place` is worth trying."""
        if not self.has_widths:
            self.take_widths()
        return self.reaches != NULL and self.rewrite is None

    def place(self, str text not None, const u32[::1] ids):
        """As the offsets of `locate`, from all of a text's ids. None where those do not tell."""
        cdef size_t count = ids.shape[0], known = self.pipeline.model.words.words.count
        if not count or not self.places_ids or self.pipeline.normalizer_count and not self.is_normal(text):
            return None
        cdef u32* spans
        offsets = heap_array(2 * count, &spans)
        return offsets if sum_reaches(self.reaches, known, &ids[0], count, len(text), <Span*>spans) else None

    cdef bint is_normal(self, str text) except -1:
        """Whether each normalizer leaves it as it is."""
        cdef Scratch scratch = take_scratch(self.pipeline.normalizer_count, self.pipeline.split_count)
        cdef Text given, normal
        cdef size_t at
        try:
            to_utf8(chars_of(text), &scratch.encoding.input.data, &given)
            for at in range(self.pipeline.normalizer_count):
                normal = given
                normalize(self.pipeline.normalizers + at, 1, &normal, scratch.steps)
                if normal.data != given.data or normal.size != given.size:
                    return False
            return True
        finally:
            give_back(scratch)

    def count(self, text, bint parse_special, limit=None):
        """Without the template."""
        return self.run(text, WANTS_COUNT, parse_special, 0 if limit is None else as_limit(limit), limit is None)

    def trim_offsets(self, const u32[::1] ids, u32[:, ::1] offsets, dict spellings, bint spares_prefix, bint is_first):
        """Takes the blanks at each token's ends out of its offsets. A text's own prefix space may be spared."""
        cdef Py_ssize_t index
        cdef Span* span
        cdef Text token
        cdef bytes spelled
        for index in range(min(ids.shape[0], offsets.shape[0])):
            span, token = <Span*>&offsets[index, 0], self.name_of(ids[index])
            if spellings and index in spellings:
                spelled = spellings[index].encode()
                token = Text(spelled, len(spelled), NULL)
            span[0] = without_blanks(span[0], token, spares_prefix and (span.start == 0 or is_first and index == 0))

    cdef Text name_of(self, size_t id) noexcept:
        return string_at(&self.names.words if id < self.names.words.count else &self.decoder.tokens, id)

    cdef size_t kept_ids(self, ids, bint skip_special, Buffer* buffer) except? 0:
        self.loader.check()
        cdef size_t count = read_ids(ids, buffer)
        cdef Py_ssize_t kept = drop_skipped(&self.decoder, <u32*>buffer.data, count, skip_special)
        if kept < 0:
            raise InputError(f"id {-1 - kept} is not in the vocabulary", "ids")
        return kept

    def decode(self, ids, bint skip_special, bint as_bytes=False):
        """As bytes, broken UTF-8 is left as it is."""
        cdef Scratch scratch = take_scratch()
        cdef DecodeBuffers* buffers = &scratch.decoding
        cdef size_t count
        cdef Text text
        try:
            count = self.kept_ids(ids, skip_special, &buffers.ids)
            if self.decoder.pieces.count:
                with nogil:
                    decode_from_table(&self.decoder, <u32*>buffers.ids.data, count, buffers, &text)
                if as_bytes:
                    return text.data[:text.size]
                try:
                    return to_str(text, b"replace" if self.repairs_at_end else b"strict", &buffers.chars)
                except UnicodeDecodeError:
                    pass  # Byte fallback has its own way with broken bytes.
            with nogil:
                decode_stepwise(&self.decoder, <u32*>buffers.ids.data, count, not as_bytes, buffers, &text)
            return text.data[:text.size] if as_bytes else to_str(text, "replace", &buffers.chars)
        finally:
            give_back(scratch)

    def decoded_size(self, ids):
        """The bytes of the ids' tokens, each decoded by itself, before any broken UTF-8 is replaced."""
        cdef Scratch scratch = take_scratch()
        cdef const Strings* table = &self.decoder.pieces if self.decoder.pieces.count else &self.decoder.tokens
        cdef size_t index, size = 0
        try:
            for index in range(read_ids(ids, &scratch.decoding.ids)):
                size += string_at(table, (<u32*>scratch.decoding.ids.data)[index]).size
            return size
        finally:
            give_back(scratch)

    def without_skipped(self, ids, bint skip_special):
        cdef Scratch scratch = take_scratch()
        cdef size_t count
        try:
            count = self.kept_ids(ids, skip_special, &scratch.decoding.ids)
            return array_from(&scratch.decoding.ids, count)
        finally:
            give_back(scratch)

    def id_to_token(self, size_t id):
        self.loader.check()
        if id >= self.decoder.tokens.count or self.decoder.flags[id] & codes.TOKEN_MISSING:
            return None
        return decode_utf8(string_at(&self.decoder.tokens, id), "replace")

    def ids_to_tokens(self, const u32[::1] ids):
        """As the model names them, and whether `locate` may have another text for one of them."""
        self.loader.check()
        if self.token_names is None:
            self.token_names = TokenNames(self)
        return self.token_names.look_up(self, ids)

    def find_token(self, bytes token not None):
        """The id that the table of names has for a token, or None."""
        self.loader.check()
        cdef bytes padded = token + bytes(codes.SLACK)
        cdef Text word = Text(padded, len(token), NULL)
        cdef u32 slot = find_word(&self.names, word)
        return None if slot == codes.NO_ID else slot & codes.NO_ID
