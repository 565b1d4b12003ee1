# The splits that are not grammars or automata: at a pattern's matches, by length, by script, and into slices.

from core.tables cimport char_class
from core.text cimport Span, Text, char_at, char_before, char_end, count_chars, is_continuation, part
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


cdef inline size_t skip_chars(Text text, size_t at, size_t count) noexcept nogil:
    cdef size_t end
    while count and at < text.size:
        end = at + min(count, text.size - at)
        count -= count_chars(part(text, at, end))
        at = end
    while at < text.size and is_continuation(text.data[at]):
        at += 1
    return at


cdef inline size_t long_run_cut(const Split* step, Text text, size_t at) noexcept nogil:
    """Where the next run that is too long is cut, or the text's end. A run starts at `at`."""
    cdef size_t probe, length
    cdef u8 kind
    while text.size - at > step.longest_run:
        # Only the run that holds this byte can be too long.
        probe = max(char_before(text, at + step.longest_run + 1), at)
        kind = char_class(&step.classes, char_at(text.data + probe))
        while probe > at and char_class(&step.classes, char_at(text.data + char_before(text, probe))) == kind:
            probe = char_before(text, probe)
        at, length = max(probe, at), 0
        while at < text.size and char_class(&step.classes, char_at(text.data + at)) == kind:
            if length == step.longest_run:
                return at
            at, length = char_end(text, at), length + 1
        at += length == 0
    return text.size


cdef inline int split_slices(const Split* step, Text text, WordBuffers* buffers, Words* words) except -1 nogil:
    """Slices of a length, each cut again inside its long runs, as Kimi's class does before it calls tiktoken."""
    cdef size_t start = 0, end = 0, cut
    while start < text.size:
        if start == end:
            end = skip_chars(text, start, step.length) if text.size - start > step.length else text.size
        cut = long_run_cut(step, part(text, 0, end), start)
        add_word(buffers, words, start, cut)
        start = cut
    return 0


cdef inline int split_scripts(const Split* step, Text text, WordBuffers* buffers, Words* words) except -1 nogil:
    """Characters of no script stay with the word before them; those before the first word are lost."""
    cdef size_t start = text.size, at = 0
    cdef u8 script, last = 0
    while at < text.size:
        script = char_class(&step.classes, char_at(text.data + at))
        if script and script != last:
            add_word(buffers, words, start, at)
            start, last = at, script
        at = char_end(text, at)
    return add_word(buffers, words, start, at)
