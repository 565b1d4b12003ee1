# SentencePiece's character map as llama.cpp applies it: at each place, the rule for the longest prefix.

from core.tables cimport char_class, longest_prefix, string_at
from core.text cimport Span, Text, char_at, char_end, part, source_of
from core.types cimport u32
from core.writer cimport Writer, finish_edits, keep, put, rewriting
from normalize.step cimport Step, StepBuffers


cdef inline int map_prefixes(const Step* step, Text* text, StepBuffers* buffers) except -1 nogil:
    """The filter's classes have the characters that are a whole rule, or the second of a longer one."""
    cdef Text original = text[0]
    cdef Writer writer = rewriting(original, &buffers.text)
    cdef size_t at = 0, done = 0, following, length
    cdef Span source
    cdef u32 rule
    while at < original.size:
        following, length = char_end(original, at), 0
        if char_class(&step.filter.classes, char_at(original.data + at)) or (
            following < original.size and char_class(&step.filter.classes, char_at(original.data + following))
        ):
            length = longest_prefix(&step.replaced, step.replaced.nodes, part(original, at, original.size), &rule)
        if length:
            keep(&writer, original, done, at)
            done = following = at + length
            source = Span(source_of(original, at).start, source_of(original, done - 1).end)
            put(&writer, string_at(&step.replacements, rule), source)
        at = following
    return finish_edits(&writer, text, done)
