# A text or a chat's prompt into a job. tokmap.chat.renderer says what each kind of span means.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.long cimport PyLong_Check

from binding.literals cimport read_bytes
from binding.strings cimport Chars, append_utf8, chars_of, to_utf8, utf8_size
from core.buffers cimport reserve
from core.codes cimport NO_ID
from core.errors cimport refuse_text
from core.text cimport Span, Text, count_chars
from core.types cimport u8
from encode.output cimport add_id, is_complete
from encode.pipeline cimport Job, encode_input
from normalize.added cimport Guard


cdef inline int encode_chars(Job* job, Chars chars) except -1 nogil:
    cdef Text input
    to_utf8(chars, &job.buffers.input.data, &input)
    return encode_input(job, input, 0, chars.count)


cdef inline int encode_string(Job* job, str text) except -1:
    cdef Chars chars = chars_of(text)
    with nogil:
        encode_chars(job, chars)
    return 0


cdef inline int encode_bytes(Job* job, source) except -1:
    cdef Py_buffer view
    cdef Text input
    PyObject_GetBuffer(source, &view, PyBUF_SIMPLE)
    try:
        with nogil:
            read_bytes(Text(<const u8*>view.buf, view.len, NULL), &job.buffers.input.data, &input)
            encode_input(job, input, 0, count_chars(input) if job.output.wants_offsets else 0)
    finally:
        PyBuffer_Release(&view)
    return 0


cdef inline str exact_string(text):
    return <str>text if type(text) is str else <str>str.__str__(text)


cdef inline bint joins(span) noexcept:
    return isinstance(span, str) or isinstance(span, tuple) and len(<tuple>span) == 1


cdef inline Py_ssize_t encode_joined(Job* job, tuple spans, Py_ssize_t at) except -1:
    """The spans from `at` on that join into one text; returns where they end. Python's own join would first widen
    each to the widest character among them."""
    cdef size_t start = at > 0, chars = 0, before, count = 0
    cdef Guard* guards = NULL
    cdef Text input
    to_utf8(chars_of(" " if start else ""), &job.buffers.input.data, &input)
    while at < len(spans) and joins(spans[at]):
        span, before = spans[at], input.size
        text = exact_string(span if isinstance(span, str) else (<tuple>span)[0])
        append_utf8(chars_of(text), &job.buffers.input.data, &input)
        if input.size > before and not isinstance(span, str):
            guards = <Guard*>reserve(&job.buffers.guards, (count + 1) * sizeof(Guard))
            guards[count] = Guard(Span(before, input.size), getattr(span, "bars_added_tokens", False))
            count += 1
        chars += len(text)
        at += 1
    job.specials.guards, job.specials.guard_count = guards, count
    with nogil:
        encode_input(job, input, start, chars)
    job.specials.guard_count = 0
    return at


cdef inline size_t size_of_spans(list spans) except? 0:
    cdef size_t size = 0
    for span in spans:
        if PyLong_Check(span):
            size += 1
        else:
            size += utf8_size(chars_of(exact_string(span if isinstance(span, str) else span[0])))
    return size


cdef inline int encode_spans(Job* job, tuple spans) except -1:
    cdef bint parsed = job.specials.parsed
    cdef Py_ssize_t at = 0
    job.is_chat = True
    while at < len(spans) and not is_complete(&job.output):
        span = spans[at]
        if joins(span):
            at = encode_joined(job, spans, at)
            continue
        if not PyLong_Check(span):
            text, parse = span
            job.specials.parsed = parsed and bool(parse)
            encode_string(job, exact_string(text))
            job.specials.parsed = parsed
        elif 0 <= span < NO_ID:
            add_id(&job.output, span, Span(job.chars, job.chars))
        else:
            refuse_text("a prompt has an id that is in no vocabulary")
        at += 1
    return 0
