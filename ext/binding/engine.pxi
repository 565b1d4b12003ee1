# The kernels as Python sees them. Uses arrays.pxi, loader.pxi, plan.pxi and scratch.pxi.

from binding.strings cimport Chars, chars_of, decode_utf8, join_utf8, to_str, to_utf8
from core.buffers cimport Buffer
from core.ids cimport Ids
from core.tables cimport WordTable, find_word, string_at
from core.text cimport Span, Text, number_chars
from core.types cimport u32, u64
from core.writer cimport Writer
from decode.steps cimport DecodeBuffers, Decoder, decode_stepwise
from decode.table cimport decode_from_table, drop_skipped
from encode.pipeline cimport EncodeBuffers, Job, Pipeline, add_located, encode_text, take_words
from split.chain cimport Chain

cimport cython
cimport core.codes as codes

from tokmap.errors import InputError

cdef enum:
    # After a text this long, buffers that grew past KEPT_BUFFER_BYTES are given back.
    LARGE_TEXT = 1 << 17
    KEPT_BUFFER_BYTES = 1 << 20


@cython.final
cdef class Engine:
    """A tokenizer over a mapped file. Safe to call from many threads."""

    cdef Loader loader
    cdef Pipeline pipeline
    cdef Decoder decoder
    cdef WordTable names
    cdef bint repairs_at_end
    cdef bint cache
    cdef list scratches
    cdef list idle
    cdef const u32* template_ids
    cdef size_t ids_before
    cdef size_t ids_around

    def __cinit__(self, file, dict sections, dict plan, bint cache=True):
        self.loader = Loader(file, sections)
        read_pipeline(self.loader, plan, &self.pipeline)
        read_decoder(self.loader, plan["decoder"], &self.decoder)
        self.loader.words(plan["names"], &self.names)
        self.repairs_at_end = plan["decoder"]["repairs_at_end"]
        self.template_ids = <const u32*>self.loader.array(plan["template_ids"], sizeof(u32), 0, &self.ids_around)
        self.ids_before = min(<size_t>plan["ids_before"], self.ids_around)
        self.cache = cache
        self.scratches = []
        self.idle = []

    @property
    def uses_regex(self):
        return self.loader.uses_regex

    @property
    def vocab_size(self):
        return self.decoder.tokens.count

    def cache_stats(self):
        cdef Scratch scratch
        cdef u64 seen = 0, missed = 0
        for scratch in self.scratches:
            missed += scratch.batch.words_missed
            seen += scratch.batch.words_seen
        return seen - missed, missed

    cdef Scratch take(self):
        if self.idle:
            return self.idle.pop()
        cdef Scratch scratch = Scratch(self.pipeline.normalizer_count, self.pipeline.split_count, self.cache)
        self.scratches.append(scratch)
        return scratch

    cdef int give_back(self, Scratch scratch, size_t size) except -1:
        if size > LARGE_TEXT:
            scratch.release(KEPT_BUFFER_BYTES)
        self.idle.append(scratch)
        return 0

    cdef Job new_job(self, Scratch scratch, bint parse_special, bint wants_offsets) noexcept:
        cdef EncodeBuffers* buffers = &scratch.encoding
        cdef Chain chain = Chain(
            self.pipeline.splits, self.pipeline.split_count, scratch.splits, NULL, take_words, NULL, False
        )
        return Job(
            &self.pipeline, buffers, scratch.steps, scratch.batch, chain, parse_special, wants_offsets,
            Ids(&buffers.ids, 0), 0, Writer(&buffers.spellings, 0, False),
        )

    cdef int run_utf8(self, Job* job, Text input, bint template) except -1 nogil:
        cdef size_t index
        if job.wants_offsets or self.pipeline.needs_sources:
            number_chars(&input, &job.buffers.input.sources)
        job.chain.input, job.chain.taker = input.data, job
        for index in range(self.ids_before if template else 0):
            add_located(job, self.template_ids[index], input, False)
        encode_text(job, input, False)
        for index in range(self.ids_before, self.ids_around if template else 0):
            add_located(job, self.template_ids[index], input, False)
        return 0

    cdef int run(self, Job* job, str text, bint template) except -1:
        cdef Chars chars = chars_of(text)
        cdef Text input
        with nogil:
            to_utf8(chars, &job.buffers.input.data, &input)
            self.run_utf8(job, input, template)
        return 0

    def encode(self, str text not None, bint template, bint parse_special):
        cdef Scratch scratch = self.take()
        cdef Job job = self.new_job(scratch, parse_special, False)
        try:
            self.run(&job, text, template)
            return new_array(job.ids.buffer.data, job.ids.count)
        finally:
            self.give_back(scratch, len(text))

    def encode_joined(self, list parts not None):
        """Encodes the strings as one text, without the template."""
        cdef Scratch scratch = self.take()
        cdef Job job = self.new_job(scratch, True, False)
        cdef Text input = Text(NULL, 0, NULL)
        try:
            join_utf8(parts, &job.buffers.input.data, &input)
            with nogil:
                self.run_utf8(&job, input, False)
            return new_array(job.ids.buffer.data, job.ids.count)
        finally:
            self.give_back(scratch, input.size)

    def locate(self, str text not None, bint parse_special):
        """The tokens' offsets as one flat array, and by index the text of those that differ from their names."""
        cdef Scratch scratch = self.take()
        cdef Job job = self.new_job(scratch, parse_special, True)
        cdef Span entry
        cdef size_t index, start = 0
        try:
            self.run(&job, text, False)
            spellings = {}
            for index in range(job.spelled_count):
                entry = (<Span*>job.buffers.spelled.data)[index]
                spellings[entry.start] = decode_utf8(
                    Text(job.buffers.spellings.data.data + start, entry.end - start, NULL), "replace"
                )
                start = entry.end
            return new_array(job.buffers.offsets.data, 2 * job.ids.count), spellings
        finally:
            self.give_back(scratch, len(text))

    cdef size_t kept_ids(self, ids, bint skip_special, Buffer* buffer) except? 0:
        cdef size_t count = read_ids(ids, buffer)
        cdef Py_ssize_t kept = drop_skipped(&self.decoder, <u32*>buffer.data, count, skip_special)
        if kept < 0:
            raise InputError(f"id {-1 - kept} is not in the vocabulary", "ids")
        return kept

    def decode(self, ids, bint skip_special, bint as_bytes=False):
        """As bytes, broken UTF-8 is left as it is."""
        cdef Scratch scratch = self.take()
        cdef DecodeBuffers* buffers = &scratch.decoding
        cdef size_t count = LARGE_TEXT + 1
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
            self.give_back(scratch, count)

    def without_skipped(self, ids, bint skip_special):
        cdef Scratch scratch = self.take()
        cdef size_t count = LARGE_TEXT + 1
        try:
            count = self.kept_ids(ids, skip_special, &scratch.decoding.ids)
            return new_array(scratch.decoding.ids.data, count)
        finally:
            self.give_back(scratch, count)

    def id_to_token(self, size_t id):
        if id >= self.decoder.tokens.count or self.decoder.flags[id] & codes.TOKEN_MISSING:
            return None
        return decode_utf8(string_at(&self.decoder.tokens, id), "replace")

    def ids_to_tokens(self, const u32[::1] ids):
        """As the model names them; `locate` gives the text of added tokens."""
        return [decode_utf8(string_at(&self.names.words, id), "replace") for id in ids]

    def find_token(self, bytes token not None):
        """The id that the table of names has for a token, or None."""
        cdef bytes padded = token + bytes(codes.SLACK)
        cdef Text word = Text(padded, len(token), NULL)
        cdef u32 slot = find_word(&self.names, word)
        return None if slot == codes.NO_ID else slot & codes.NO_ID
