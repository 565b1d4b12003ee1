# Many texts in one block of UTF-8, which a thread works through without the GIL. Uses binding/.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport SIZE_MAX, int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from binding.spans cimport exact_string
from binding.strings cimport append_utf8, chars_of, decode_utf8
from core.buffers cimport MAX_TEXT_BYTES, Buffer, detach, reserve
from core.ids cimport more_ids
from core.text cimport Span, Text, add_span
from core.types cimport u8, u32
from encode.pipeline cimport Job, encode_input, take_words
from train.lines cimport Lines, is_utf8, read_lines

cimport core.codes as codes
cimport cython

from numpy import zeros

from tokmap.errors import InputError


# The collector must not clear the object that `lender` points into.
@cython.no_gc
@cython.final
cdef class Documents:
    cdef Buffer text
    cdef Lines lines
    # The first `borrowed` documents lie in another object's memory, from `base` on, and the others in `text`.
    cdef Py_buffer lender
    cdef const u8* base
    cdef size_t borrowed

    def __dealloc__(self):
        PyBuffer_Release(&self.lender)
        free(detach(&self.text))
        free(detach(&self.lines.spans))

    @staticmethod
    def of_texts(list texts not None):
        cdef Documents self = Documents()
        cdef Text joined = Text(NULL, 0, NULL)
        cdef size_t start
        for text in texts:
            start = joined.size
            append_utf8(chars_of(exact_string(text)), &self.text, &joined)
            add_span(&self.lines.spans, self.lines.documents, start, joined.size)
            self.lines.documents += 1
        return self

    @staticmethod
    def of_lines(list parts not None, bytes field, bint keeps_endings):
        """The lines of the joined parts: JSON with a `field`, else plain text. Blank and bad ones are left out."""
        cdef Documents self = Documents()
        cdef size_t size = sum(map(len, parts)), at = 0
        cdef const u8[::1] view
        if size >= MAX_TEXT_BYTES:
            raise ValueError("a block of lines is longer than 2 GiB")
        reserve(&self.text, size)
        for view in filter(len, parts):
            with nogil:
                memcpy(self.text.data + at, &view[0], view.shape[0])
            at += view.shape[0]
        if field is not None:
            self.lines.field = Text(field, len(field), NULL)
        self.lines.keeps_endings = keeps_endings
        with nogil:
            read_lines(&self.lines, self.text.data, size)
        return self

    @staticmethod
    def of_buffer(data, const int64_t[::1] offsets not None):
        """Texts that lie end to end, as Arrow keeps them. None if any is not UTF-8."""
        cdef Documents self = Documents()
        cdef size_t index, count = max(offsets.shape[0] - 1, 0)
        cdef bint is_sound
        PyObject_GetBuffer(data, &self.lender, PyBUF_SIMPLE)
        for index in range(count):
            if not 0 <= offsets[index] <= offsets[index + 1] <= self.lender.len:
                raise InputError("the column's offsets lie outside its bytes")
        if count == 0:
            return self
        if offsets[count] - offsets[0] >= MAX_TEXT_BYTES:
            raise InputError("a text is longer than 2 GiB")
        self.base = <const u8*>self.lender.buf + offsets[0] if self.lender.len else <const u8*>""
        with nogil:
            is_sound = self.borrow(&offsets[0], count, self.lender.len)
        return self if is_sound else None

    cdef bint borrow(self, const int64_t* offsets, size_t count, int64_t size) except -1 nogil:
        """The kernels read past a text's end, so the texts that are too near the end of the memory are copied."""
        cdef size_t index, total = offsets[count] - offsets[0]
        cdef int64_t origin = offsets[0]
        while self.borrowed < count and offsets[self.borrowed + 1] + codes.SLACK <= size:
            self.borrowed += 1
        for index in range(count):
            if offsets[index] < offsets[count] and self.base[offsets[index] - offsets[0]] & 0xC0 == 0x80:
                return False
            if index == self.borrowed:
                origin = offsets[index]
                reserve(&self.text, offsets[count] - origin)
                memcpy(self.text.data, self.base + (origin - offsets[0]), offsets[count] - origin)
            add_span(&self.lines.spans, index, offsets[index] - origin, offsets[index + 1] - origin)
        self.lines.documents = count
        return is_utf8(Text(self.base, total, NULL))

    cdef Text at(self, size_t index) noexcept nogil:
        cdef Span span = (<Span*>self.lines.spans.data)[index]
        cdef const u8* base = self.base if index < self.borrowed else self.text.data
        return Text(base + span.start, span.end - span.start, NULL)

    def __len__(self):
        return self.lines.documents

    def texts(self):
        return [decode_utf8(self.at(index), "strict") for index in range(self.lines.documents)]

    def survey(self):
        """The number of lines, that of the bad ones, and the first bad one's number and Fault."""
        return self.lines.count, self.lines.bad, self.lines.first_bad, <int>self.lines.first_fault

    def encode(self, Kernels kernels not None, bint template, bint parse_special, limit, bint keep_last, end_id):
        """All ids, with `end_id` after each document unless it is None, and the documents' bounds in them."""
        bounds = zeros(self.lines.documents + 1, "uint32")
        cdef u32[::1] bound_of = bounds
        cdef u32 end = codes.NO_ID if end_id is None else end_id
        cdef size_t index, most = as_limit(limit)
        cdef Job job
        cdef Scratch scratch = start_job(kernels, &job, parse_special)
        job.output.limit, job.output.keeps_last = most, keep_last and most != SIZE_MAX
        try:
            with nogil:
                for index in range(self.lines.documents):
                    kernels.open_template(&job.output, template)
                    encode_input(&job, self.at(index), 0, 0)
                    kernels.close_template(&job.output, template)
                    more_ids(&job.output.ids, 1)[0] = end
                    job.output.ids.count += end != codes.NO_ID
                    bound_of[index + 1] = job.output.ids.count
            return new_array(job.buffers.output.ids.data, job.output.ids.count), bounds
        finally:
            idle_scratches.append(scratch)


cdef Scratch start_job(Kernels kernels, Job* job, bint parse_special):
    """A job for all the ids of any number of texts. The scratch keeps its buffers for the next block."""
    cdef Scratch scratch = take_scratch(kernels.pipeline.normalizer_count, kernels.pipeline.split_count)
    memset(job, 0, sizeof(Job))
    job.pipeline, job.buffers, job.batch = &kernels.pipeline, &scratch.encoding, scratch.batch
    job.step_buffers, job.chain.buffers, job.chain.take = scratch.steps, scratch.splits, take_words
    job.chain.steps, job.chain.count = kernels.pipeline.splits, kernels.pipeline.split_count
    job.specials.parsed = parse_special and kernels.parses_special
    job.output.buffers, job.output.ids.buffer = &job.buffers.output, &job.buffers.output.ids
    job.output.limit = SIZE_MAX
    return scratch
