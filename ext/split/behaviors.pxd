# What a Split does with its matches and the text between them.

from core.types cimport u8
from split.automaton cimport MARKED, Automaton
from split.codes cimport (
    CONTIGUOUS, EMPTY_MATCH, IN_MATCH, MATCH_ENDS, MATCH_STARTS, MERGED_WITH_NEXT, MERGED_WITH_PREVIOUS, REMOVED,
    Behavior,
)


cdef inline bint joins(Behavior behavior, bint last_matched, bint matched) noexcept nogil:
    if behavior == CONTIGUOUS:
        return matched == last_matched
    if behavior == MERGED_WITH_PREVIOUS:
        return matched and not last_matched
    return behavior == MERGED_WITH_NEXT and last_matched and not matched


cdef inline void mark_by_behavior(Automaton* automaton, Behavior behavior, bint invert) noexcept nogil:
    """Has an automaton mark the events at which a Split cuts, and those of the bytes that it drops."""
    cdef u8 events
    cdef bint last, joined
    for events in range(2 * IN_MATCH):
        last, joined = (events & MATCH_ENDS != 0) != invert, True
        if events & EMPTY_MATCH:
            last, joined = not invert, joins(behavior, last, not invert)
        if events & ~IN_MATCH:
            joined &= joins(behavior, last, (events & MATCH_STARTS != 0) != invert)
        automaton.cut_marks[events] = 0 if joined else MARKED
        automaton.drop_marks[events] = MARKED if (events & IN_MATCH != 0) != invert else 0
    automaton.drops = behavior == REMOVED
