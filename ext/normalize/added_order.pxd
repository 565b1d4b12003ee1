# llama.cpp's order of added tokens: the longest are taken out of the whole text first, and equals by their ids.
#
# From left to right that is the longest token at each place, unless one that goes before it starts inside it
# and is itself taken. The compiler flags the few tokens to which this can happen.

from core.codes cimport ADDED_CONTESTED, ADDED_SPECIAL, NO_ID
from core.tables cimport Trie, longest_prefix
from core.text cimport Text, part
from core.types cimport u32


cdef inline bint is_outranked(
    const Trie* trie, Text text, size_t at, size_t length, u32 value, bint parses_special
) noexcept nogil:
    """Whether the token at `at` loses to one further right. Each call is about a higher rank than its caller."""
    cdef size_t inner, size
    cdef u32 rival
    for inner in range(at + 1, at + length if value & ADDED_CONTESTED else 0):
        size = longest_prefix(trie, trie.nodes, part(text, inner, text.size), &rival)
        while size > length or size == length and rival & NO_ID < value & NO_ID:
            if parses_special or not rival & ADDED_SPECIAL:
                if not is_outranked(trie, text, inner, size, rival, parses_special):
                    return True
            size = longest_prefix(trie, trie.nodes, part(text, inner, inner + size - 1), &rival)
    return False


cdef inline bint gives_way(
    const Trie* trie, Text text, size_t at, size_t length, u32 value, bint parses_special
) noexcept nogil:
    """A special token that is not parsed hides no other."""
    if value & ADDED_SPECIAL and not parses_special:
        return True
    return is_outranked(trie, text, at, length, value, parses_special)
