# The splits that are not grammars: at a pattern's matches, by length, and by script.

from core.tables cimport char_class
from core.text cimport Span, Text, char_at, char_end
from core.types cimport u8
from core.words cimport WordBuffers, Words, add_word
from split.behaviors cimport joins
from split.codes cimport REMOVED
from split.matches cimport find_matches
from split.step cimport Split, SplitBuffers


cdef inline int split_pattern(const Split* step, Text text, SplitBuffers* buffers, Words* words) except -1 nogil:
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


cdef inline int split_length(const Split* step, Text text, WordBuffers* buffers, Words* words) except -1 nogil:
    cdef size_t start = 0, at = 0, length = 0
    while at < text.size:
        at = char_end(text, at)
        length += 1
        if length == step.length:
            add_word(buffers, words, start, at)
            start, length = at, 0
    return add_word(buffers, words, start, at)


cdef inline int split_scripts(const Split* step, Text text, WordBuffers* buffers, Words* words) except -1 nogil:
    """Characters of no script stay with the word before them; those before the first word are lost."""
    cdef size_t start = text.size, at = 0
    cdef u8 script, last = 0
    while at < text.size:
        script = char_class(&step.scripts, char_at(text.data + at))
        if script and script != last:
            add_word(buffers, words, start, at)
            start, last = at, script
        at = char_end(text, at)
    return add_word(buffers, words, start, at)
