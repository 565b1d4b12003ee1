# Any pattern, as the two transducers of tokmap/patterns/automaton.py. The time is linear whatever the text.
#
#     text      a b _ _ c     \s+(?!\S)| ?\p{L}+
#     classes   L L S S L
#     symbols   4 4 3 2 4     backwards: at 3 the first branch will match, at 2 only the second
#     cuts      1 0 1 1 0     forwards, from the events

from libc.string cimport memset

from core.buffers cimport Buffer, reserve
from core.text cimport Text, add_span
from core.types cimport u8, u32, u64
from simd.simd cimport LEADS, lowest_bit, simd
from split.classes cimport Classes, classify
from split.codes cimport EMPTY_MATCH, IN_MATCH, MATCH_ENDS
from split.cuts cimport Cuts, blocks_in
from split.transducer cimport Transducer, output, step, transduce

cdef enum:
    END_SYMBOL = 1
    MARKED = 0xFF
    # How much of a window's end is spent on learning the backward state there.
    RUN_UP = 64


cdef struct Automaton:
    Classes classes
    # Unless NULL, a set for simd.find_in_set: every match holds one of its bytes.
    const u8* needed
    # Added to the class of a piece's first character. A backward row is twice as wide.
    u32 class_count
    u32 backward_states
    Transducer backward
    Transducer forward
    # Tables for simd.translate: the events that make a cut, and those of the bytes that are dropped, if any are.
    u8 cut_marks[128]
    u8 drop_marks[128]
    bint drops


cdef struct Progress:
    # How many bytes the forward machine has read, and its last cell.
    size_t done
    u32 cell


cdef struct Tapes:
    # The events take the place of the classes.
    u8* classes
    u8* symbols
    Cuts cuts


cdef inline bint cannot_match(const Automaton* automaton, Text text) noexcept nogil:
    return automaton.needed != NULL and simd.find_in_set(text.data, text.size, automaton.needed) == text.size


cdef inline int load_tapes(const Automaton* automaton, Text text, Buffer* memory, Tapes* tapes) except -1 nogil:
    cdef size_t count = blocks_in(text.size) + 1
    tapes.cuts.starts = <u64*>reserve(memory, count * (2 * sizeof(u64) + 2 * 64))
    tapes.cuts.dropped = tapes.cuts.starts + count
    tapes.cuts.drops = automaton.drops
    tapes.classes = <u8*>(tapes.cuts.dropped + count)
    tapes.symbols = tapes.classes + count * 64
    classify(&automaton.classes, text, False, tapes.classes, tapes.cuts.starts)
    return 0


cdef inline void mark_events(
    const Automaton* automaton, Tapes* tapes, size_t end, u32 outlook, Progress* progress
) noexcept nogil:
    """Goes on to `end`, where the backward machine has the cell `outlook`. Marks nothing before it goes on."""
    cdef size_t start = progress.done
    cdef u8* events = tapes.classes
    transduce(automaton.backward, outlook, tapes.classes + end - 1, tapes.symbols + end - 1, end - start, -1)
    memset(events, output(progress.cell) & IN_MATCH, start)
    progress.cell = transduce(automaton.forward, progress.cell, tapes.symbols + start, events + start, end - start, 1)
    progress.done = end
    simd.translate(events, blocks_in(end), automaton.cut_marks, LEADS, tapes.symbols, tapes.cuts.starts)
    if tapes.cuts.drops:
        simd.translate(events, blocks_in(end), automaton.drop_marks, LEADS, tapes.symbols, tapes.cuts.dropped)


cdef inline bint decides_outlook(const Automaton* automaton, const u8* classes, u32* outlook) noexcept nogil:
    """Whether RUN_UP classes take the backward machine to one state, whatever follows them."""
    cdef Transducer machine = automaton.backward
    cdef u32 path[RUN_UP + 1]
    cdef u32 state, cell
    cdef size_t at
    path[RUN_UP] = 0
    for at in range(RUN_UP, 0, -1):
        path[at - 1] = step(machine, path[at], classes[at - 1]) & machine.mask
    for state in range(1, automaton.backward_states):
        cell, at = state * 2 * automaton.class_count, RUN_UP
        while cell != path[at]:
            if at == 0:
                return False
            at -= 1
            cell = step(machine, cell, classes[at]) & machine.mask
    outlook[0] = path[0]
    return True


cdef inline int cut_start(
    const Automaton* automaton, Text window, bint is_last, Progress* progress, Buffer* memory, Cuts* cuts
) except -1 nogil:
    """Cuts a text as far as its first bytes allow. `progress` says how far that is, and is unchanged if nowhere."""
    cdef Tapes tapes
    cdef u32 outlook = 0
    load_tapes(automaton, window, memory, &tapes)
    cuts[0] = tapes.cuts
    if is_last:
        mark_events(automaton, &tapes, window.size, outlook, progress)
    elif decides_outlook(automaton, tapes.classes + window.size - RUN_UP, &outlook):
        mark_events(automaton, &tapes, window.size - RUN_UP, outlook, progress)
    return 0


cdef inline int cut_pieces(
    const Automaton* automaton, Text text, const u32* starts, size_t count, Buffer* memory, Cuts* cuts
) except -1 nogil:
    """Cuts each piece of a text as if it stood alone."""
    cdef Tapes tapes
    cdef Progress progress = Progress(0, 0)
    cdef size_t index
    cdef u8 first = automaton.class_count
    load_tapes(automaton, text, memory, &tapes)
    for index in range(count):
        tapes.classes[starts[index]] += first
    mark_events(automaton, &tapes, text.size, 0, &progress)
    cuts[0] = tapes.cuts
    return 0


cdef inline Py_ssize_t list_matches(
    const Automaton* automaton, Text text, Buffer* memory, Buffer* matches
) except -1 nogil:
    cdef Tapes tapes
    cdef Progress progress = Progress(0, 0)
    cdef size_t index, at, start = 0, count = 0
    cdef u64 left
    cdef u8 events
    if cannot_match(automaton, text):
        return 0
    load_tapes(automaton, text, memory, &tapes)
    mark_events(automaton, &tapes, text.size, 0, &progress)
    tapes.classes[text.size] = output(step(automaton.forward, progress.cell, END_SYMBOL))
    index = text.size >> 6
    tapes.cuts.starts[index] = tapes.cuts.starts[index] & (1ULL << (text.size & 63)) - 1 | 1ULL << (text.size & 63)
    for index in range(index + 1):
        left = tapes.cuts.starts[index]
        while left:
            at = index * 64 + lowest_bit(left)
            left &= left - 1
            events = tapes.classes[at]
            if events & (MATCH_ENDS | EMPTY_MATCH):
                add_span(matches, count, start if events & MATCH_ENDS else at, at)
                count += 1
            start = at
    return count
