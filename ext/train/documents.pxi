# Many texts in one block of UTF-8, which a thread works through without the GIL. Uses binding/.

from libc.stdint cimport SIZE_MAX
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from binding.spans cimport exact_string
from binding.strings cimport append_utf8, chars_of, decode_utf8
from core.buffers cimport MAX_TEXT_BYTES, Buffer, detach, reserve
from core.ids cimport add_ids, more_ids
from core.text cimport Span, Text, add_span
from core.types cimport u8, u32
from encode.pipeline cimport Job, encode_input, take_words
from train.lines cimport Lines, read_lines

cimport core.codes as codes
cimport cython

from numpy import empty


@cython.final
cdef class Documents:
    cdef Buffer text
    cdef Lines lines

    def __dealloc__(self):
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
            memcpy(self.text.data + at, &view[0], view.shape[0])
            at += view.shape[0]
        if field is not None:
            self.lines.field = Text(field, len(field), NULL)
        self.lines.keeps_endings = keeps_endings
        with nogil:
            read_lines(&self.lines, self.text.data, size)
        return self

    cdef Text at(self, size_t index) noexcept nogil:
        cdef Span span = (<Span*>self.lines.spans.data)[index]
        return Text(self.text.data + span.start, span.end - span.start, NULL)

    def __len__(self):
        return self.lines.documents

    def texts(self):
        return [decode_utf8(self.at(index), "strict") for index in range(self.lines.documents)]

    def survey(self):
        """The number of lines, that of the bad ones, and the first bad one's number and Fault."""
        return self.lines.count, self.lines.bad, self.lines.first_bad, <int>self.lines.first_fault

    def encode(self, Kernels kernels not None, bint template, bint parse_special, end_id):
        """All ids, with `end_id` after each document unless it is None, and where each document starts."""
        starts = empty(self.lines.documents, "uint32")
        cdef u32[::1] start_of = starts
        cdef u32 end = codes.NO_ID if end_id is None else end_id
        cdef size_t index, before = kernels.ids_before * template, after = kernels.ids_around * template - before
        cdef Job job
        cdef Scratch scratch = start_job(kernels, &job, parse_special)
        try:
            with nogil:
                for index in range(self.lines.documents):
                    start_of[index] = job.output.ids.count
                    add_ids(&job.output.ids, kernels.template_ids, before)
                    encode_input(&job, self.at(index), 0, 0)
                    add_ids(&job.output.ids, kernels.template_ids + before, after)
                    more_ids(&job.output.ids, 1)[0] = end
                    job.output.ids.count += end != codes.NO_ID
            return new_array(job.buffers.output.ids.data, job.output.ids.count), starts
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
