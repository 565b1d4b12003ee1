# The most bytes that a step can write for each that it reads.

from core.codes cimport MAP_CHARS, MAP_CLUSTERS, MAP_PREFIXES, NO_ID, NORMAL_FORM, PREPEND, REPLACE, SPELL_BYTES
from core.tables cimport string_at, trie_value
from core.text cimport Text
from core.types cimport u8
from normalize.step cimport Step
from split.matches cimport CHAR_RUN, LITERAL


cdef inline double rules_growth(const Step* step) noexcept nogil:
    """Keys of one and two bytes are looked up; any replacement may have a key of three."""
    cdef u8 key[2]
    cdef size_t index, size
    cdef double most = 1
    for index in range(step.replacements.count):
        most = max(most, string_at(&step.replacements, index).size / 3.0)
    for index in range(1 << 16):
        key[0], key[1] = index >> 8, <u8>index
        size = 1 if key[1] == 0xFF else 2
        index = trie_value(&step.replaced, Text(&key[0], size, NULL))
        if index != NO_ID:
            most = max(most, string_at(&step.replacements, index).size / <double>size)
    return most


cdef inline double step_growth(const Step* step) noexcept nogil:
    if step.covers:
        # It writes what those steps would.
        return 1
    if step.kind == MAP_CHARS:
        # Spaces go around characters of three bytes or more.
        return max(rules_growth(step), 5 / 3.0)
    if step.kind == NORMAL_FORM:
        # A Hangul syllable is three letters of its own size.
        return max(rules_growth(step), 3)
    if step.kind in (MAP_CLUSTERS, MAP_PREFIXES):
        return rules_growth(step)
    if step.kind == REPLACE and step.pattern.kind == LITERAL and step.pattern.literal.size:
        return max(step.content.size / <double>step.pattern.literal.size, 1)
    if step.kind == REPLACE:
        # An empty match may lie on either side of a byte.
        return max(step.content.size, 1) if step.pattern.kind == CHAR_RUN else 1 + 2 * step.content.size
    if step.kind == PREPEND:
        return 1 + step.content.size
    return 2 if step.kind == SPELL_BYTES else 1
