# Finding added tokens: leftmost, then longest.

from core.codes cimport ADDED_LSTRIP, ADDED_RSTRIP, ADDED_SINGLE_WORD, ADDED_SPECIAL, NO_ID, SPACE_CHAR, WORD_CHAR
from core.scan cimport skip_class, skip_class_back
from core.tables cimport CharTable, Trie, char_class, longest_prefix
from core.text cimport Span, Text, char_at, char_before, part, source_span
from core.types cimport u8, u32
from normalize.added_order cimport gives_way
from simd.simd cimport simd


cdef struct AddedTokens:
    # Empty when there are none.
    Trie trie
    const u8* first_bytes
    CharTable classes
    # In place of that order, the one in added_order.pxd.
    bint longest_first


cdef struct Found:
    u32 id
    size_t start
    size_t end
    # Where the search goes on; whitespace that the token swallowed is searched too.
    size_t resume


cdef struct Guard:
    # Bytes of the input that no special token may overlap or, with `bars_all`, no added token.
    Span span
    bint bars_all


cdef struct Specials:
    bint parsed
    const u8* input
    # In order. Those that lie behind are let go.
    const Guard* guards
    size_t guard_count


cdef inline bint is_guarded(Specials* specials, Text text, bint is_special) noexcept nogil:
    """Whether a token with this text would be barred. Texts must be asked about in order."""
    if specials.guard_count == 0:
        return False
    cdef size_t index, start = text.data - specials.input
    cdef Span source = source_span(text, 0, text.size) if text.sources != NULL else Span(start, start + text.size)
    while specials.guard_count and specials.guards.span.end <= source.start:
        specials.guards, specials.guard_count = specials.guards + 1, specials.guard_count - 1
    for index in range(specials.guard_count):
        if specials.guards[index].span.start >= source.end:
            break
        if is_special or specials.guards[index].bars_all:
            return True
    return False


cdef inline bint touches_word(const CharTable* classes, Text text, size_t start, size_t end) noexcept nogil:
    if start > 0 and char_class(classes, char_at(text.data + char_before(text, start))) & WORD_CHAR:
        return True
    return end < text.size and char_class(classes, char_at(text.data + end)) & WORD_CHAR


cdef inline bint next_added(const AddedTokens* added, Text text, Specials* specials, Found* found) noexcept nogil:
    """Moves `found`, which starts out zeroed, to the next token."""
    cdef size_t at = found.resume, length, start
    cdef u32 value
    while added.trie.count:
        at += simd.find_in_set(text.data + at, text.size - at, added.first_bytes)
        if at == text.size:
            break
        length = longest_prefix(&added.trie, added.trie.nodes, part(text, at, text.size), &value)
        while length and (
            is_guarded(specials, part(text, at, at + length), value & ADDED_SPECIAL)
            or added.longest_first and gives_way(&added.trie, text, at, length, value, specials.parsed)
        ):
            length = longest_prefix(&added.trie, added.trie.nodes, part(text, at, at + length - 1), &value)
        start = at
        at += max(length, 1U)
        if length == 0 or value & ADDED_SPECIAL and not specials.parsed:
            continue
        if value & ADDED_SINGLE_WORD and touches_word(&added.classes, text, start, at):
            continue
        if value & ADDED_LSTRIP:
            start = skip_class_back(&added.classes, SPACE_CHAR, text, start, found.end)
        found.id, found.start, found.resume = value & NO_ID, start, at
        # What the last token swallowed is known to be whitespace, so it is not read again.
        found.end = skip_class(&added.classes, SPACE_CHAR, text, max(at, found.end)) if value & ADDED_RSTRIP else at
        return True
    return False
