# A finite machine that writes one byte for each that it reads.
#
# Each step waits for the load before it, so a text is run as four lanes side by side. The later lanes start
# in state 0, and each is then run again from its true state until the two agree, mostly within a word.

from core.types cimport u8, u32

cdef enum:
    SHORTEST_LANE = 16


cdef struct Transducer:
    # A row for each state and a cell for each input. A cell has the next state's row as an offset, and the
    # output in its top byte. Their number is a power of two, and `mask` is one less.
    const u32* cells
    u32 mask


cdef inline u32 step(Transducer machine, u32 cell, u8 input) noexcept nogil:
    return machine.cells[cell + input & machine.mask]


cdef inline u8 output(u32 cell) noexcept nogil:
    return cell >> 24


cdef inline u32 correct_lane(
    Transducer machine, u32 cell, u32 guessed_end, const u8* source, u8* target, Py_ssize_t end, Py_ssize_t way
) noexcept nogil:
    cdef u32 guess = 0
    cdef Py_ssize_t at = 0
    while at != end:
        if (cell ^ guess) & machine.mask == 0:
            return guessed_end
        guess, cell = step(machine, guess, source[at]), step(machine, cell, source[at])
        target[at] = output(cell)
        at += way
    return cell


cdef inline u32 transduce(
    Transducer machine, u32 cell, const u8* source, u8* target, Py_ssize_t size, Py_ssize_t way
) noexcept nogil:
    """Goes from the bytes pointed to, forwards if `way` is 1 and backwards if it is -1. Returns the last cell."""
    cdef Py_ssize_t at = 0, lane = size // 4 * way
    cdef u32 second = 0, third = 0, fourth = 0
    if size >= 4 * SHORTEST_LANE:
        while at != lane:
            cell = step(machine, cell, source[at])
            second = step(machine, second, source[at + lane])
            third = step(machine, third, source[at + 2 * lane])
            fourth = step(machine, fourth, source[at + 3 * lane])
            target[at], target[at + lane] = output(cell), output(second)
            target[at + 2 * lane], target[at + 3 * lane] = output(third), output(fourth)
            at += way
        cell = correct_lane(machine, cell, second, source + lane, target + lane, lane, way)
        cell = correct_lane(machine, cell, third, source + 2 * lane, target + 2 * lane, lane, way)
        cell = correct_lane(machine, cell, fourth, source + 3 * lane, target + 3 * lane, lane, way)
        at = 4 * lane
    while at != size * way:
        cell = step(machine, cell, source[at])
        target[at] = output(cell)
        at += way
    return cell
