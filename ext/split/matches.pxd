# Finding the pattern of a Replace or a Split.

from cpython.ref cimport PyObject
from libc.string cimport memcpy

from core.buffers cimport Buffer, reserve
from core.scan cimport Filter, Scan, ScanBuffers, advance, start_scan
from core.tables cimport char_class
from core.text cimport Span, Text, add_span, char_at, char_end
from core.types cimport u8
from split.automaton cimport Automaton, list_matches
from split.codes cimport ALONE, IN_RUN

cdef extern from "<string.h>" nogil:
    void* memmem(const void* text, size_t size, const void* needle, size_t needle_size)

cdef enum PatternKind:
    LITERAL
    CHAR_RUN
    AUTOMATON
    REGEX

cdef struct Pattern:
    PatternKind kind
    Text literal
    Filter filter
    size_t shortest_run
    # Every match starts with two bytes that the filter marks.
    bint starts_in_pairs
    Automaton automaton
    PyObject* regex


cdef inline Py_ssize_t find_literal(Text literal, Text text, Buffer* matches) except -1 nogil:
    cdef size_t at = 0, count = 0
    cdef const u8* found
    if literal.size == 0:
        while at < text.size:
            add_span(matches, count, at, at)
            count += 1
            at = char_end(text, at)
        add_span(matches, count, at, at)
        return count + 1
    while True:
        found = <const u8*>memmem(text.data + at, text.size - at, literal.data, literal.size)
        if found == NULL:
            return count
        at = found - text.data + literal.size
        add_span(matches, count, at - literal.size, at)
        count += 1


cdef inline Py_ssize_t find_runs(const Pattern* pattern, Text text, ScanBuffers* buffers) except -1 nogil:
    cdef Scan scan
    cdef size_t end = 0, count = 0, length, block
    start_scan(&scan, &pattern.filter, text, buffers)
    if pattern.starts_in_pairs:
        for block in range(text.size // 64 + 1):
            scan.marks[block] &= scan.marks[block] >> 1 | 1ULL << 63
        scan.left = scan.marks[0]
    while advance(&scan, end):
        end = scan.at
        length = 0
        while end < text.size and text.data[end] < 0x80 and (<u8*>scan.classes.values)[text.data[end]] & IN_RUN:
            end, length = end + 1, length + 1
        while end < text.size and char_class(&scan.classes, char_at(text.data + end)) & IN_RUN:
            end = char_end(text, end)
            length += 1
        if length < pattern.shortest_run or length == 0:
            end = char_end(text, scan.at)
            if not scan.kind & ALONE:
                continue
        add_span(&buffers.matches, count, scan.at, end)
        count += 1
    return count


cdef inline Py_ssize_t find_regex(PyObject* regex, Text text, Buffer* matches) except -1 with gil:
    cdef bytes spans = (<object>regex)(text.data[:text.size])
    memcpy(reserve(matches, len(spans)), <const char*>spans, len(spans))
    return len(spans) // sizeof(Span)


cdef inline Py_ssize_t find_matches(const Pattern* pattern, Text text, ScanBuffers* buffers) except -1 nogil:
    """Leaves the matches in `buffers.matches` and counts them. Nothing matches an empty text."""
    if text.size == 0:
        return 0
    if pattern.kind == LITERAL:
        return find_literal(pattern.literal, text, &buffers.matches)
    if pattern.kind == CHAR_RUN:
        return find_runs(pattern, text, buffers)
    if pattern.kind == AUTOMATON:
        return list_matches(&pattern.automaton, text, &buffers.mapped, &buffers.matches)
    return find_regex(pattern.regex, text, &buffers.matches)
