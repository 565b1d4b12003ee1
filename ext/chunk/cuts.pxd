# The places where a text may be cut, and how good each is. A cut is where a chunk ends, before any whitespace.

from cpython.unicode cimport Py_UNICODE_ISLOWER, Py_UNICODE_ISUPPER

from chunk.marks cimport MARK_CLOSER, MARK_NEW_LINE, MARK_NEW_PAGE, MARK_PAUSE, MARK_SPACE, MARK_STOP, MARK_TIGHT
from core.tables cimport CharTable, char_class
from core.text cimport Text
from core.types cimport u8, u32
from normalize.clusters cimport BREAK_PROPERTY, CONSONANT, PICTOGRAPH, is_cluster_edge
from simd.simd cimport write_char

cdef extern from "Python.h":
    u32 PyUnicode_READ(int kind, const void* data, Py_ssize_t at) nogil

cdef enum Level:
    NO_CUT
    GRAPHEME
    WORD
    # A full stop that may be an abbreviation's.
    DOUBTFUL_SENTENCE
    SENTENCE
    LINE
    PARAGRAPH

cdef enum:
    # How far back an emoji sequence or a conjunct is followed, and a sentence's closing quotes.
    CLUSTER_CONTEXT = 64
    MOST_CLOSERS = 4


cdef struct Prose:
    const void* data
    int kind
    Py_ssize_t size
    # For each code point.
    const u8* marks
    CharTable clusters
    # A grapheme that is too long, and so may be cut anywhere.
    Py_ssize_t broken_start
    Py_ssize_t broken_end
    # The regional indicators last counted, from the start of their run.
    Py_ssize_t flags_start
    Py_ssize_t flags_end


cdef inline u32 point_at(const Prose* prose, Py_ssize_t at) noexcept nogil:
    return PyUnicode_READ(prose.kind, prose.data, at) if 0 <= at < prose.size else 0


cdef inline u8 marks_at(const Prose* prose, Py_ssize_t at) noexcept nogil:
    return prose.marks[point_at(prose, at)]


cdef inline bint is_flag_half(u32 point) noexcept nogil:
    return 0x1F1E6 <= point <= 0x1F1FF


cdef inline bint is_between_flags(Prose* prose, Py_ssize_t at) noexcept nogil:
    cdef Py_ssize_t start = at
    while not prose.flags_start <= start <= prose.flags_end and is_flag_half(point_at(prose, start - 1)):
        start -= 1
    if not prose.flags_start <= start <= prose.flags_end:
        prose.flags_start, prose.flags_end = start, at
    prose.flags_end = max(prose.flags_end, at)
    return (at - prose.flags_start) % 2 == 0


cdef inline bint is_edge(Prose* prose, Py_ssize_t at) noexcept nogil:
    """Of a grapheme. CR LF counts as two, since no chunk starts or ends with either."""
    cdef u32 left = point_at(prose, at - 1), right = point_at(prose, at)
    if left | right < 0x80 or prose.broken_start < at < prose.broken_end:
        return True
    if is_flag_half(left) and is_flag_half(right):
        return is_between_flags(prose, at)
    cdef u8 context[4 * CLUSTER_CONTEXT + 16]
    cdef bint looks_back = char_class(&prose.clusters, right) & BREAK_PROPERTY in (PICTOGRAPH, CONSONANT)
    cdef Py_ssize_t index, size = 0
    for index in range(at - (CLUSTER_CONTEXT if looks_back else 1), at):
        size += write_char(context + size, point_at(prose, index))
    return is_cluster_edge(&prose.clusters, Text(&context[0], size + write_char(context + size, right), NULL), size)


cdef inline bint is_gap(Prose* prose, Py_ssize_t at) noexcept nogil:
    """Whitespace that carries no mark."""
    return marks_at(prose, at) & MARK_SPACE and is_edge(prose, at) and is_edge(prose, at + 1)


cdef inline Py_ssize_t after_gap(Prose* prose, Py_ssize_t at) noexcept nogil:
    while is_gap(prose, at):
        at += 1
    return at


cdef inline Py_ssize_t before_gap(Prose* prose, Py_ssize_t at) noexcept nogil:
    while is_gap(prose, at - 1):
        at -= 1
    return at


cdef inline bint may_abbreviate(const Prose* prose, Py_ssize_t stop, Py_ssize_t following) noexcept:
    """As in "e.g. this", "J. Smith" and "Dr. Smith"."""
    if Py_UNICODE_ISLOWER(point_at(prose, following)):
        return True
    stop -= Py_UNICODE_ISLOWER(point_at(prose, stop - 1)) != 0
    return Py_UNICODE_ISUPPER(point_at(prose, stop - 1)) and marks_at(prose, stop - 2) & MARK_SPACE


cdef inline Level level_at(Prose* prose, Py_ssize_t at) noexcept:
    if not is_edge(prose, at) or is_gap(prose, at - 1):
        return NO_CUT
    cdef Py_ssize_t index, following = after_gap(prose, at), last = at - 1, lines = 0
    cdef u8 marks
    for index in range(at, following):
        marks = marks_at(prose, index)
        if marks & MARK_NEW_LINE and not (point_at(prose, index) == 13 and point_at(prose, index + 1) == 10):
            lines += 2 if marks & MARK_NEW_PAGE else 1
    if lines:
        return LINE if lines == 1 else PARAGRAPH
    while marks_at(prose, last) & MARK_CLOSER and at - last <= MOST_CLOSERS:
        last -= 1
    marks = marks_at(prose, last)
    if following == at and (not marks & MARK_TIGHT or marks_at(prose, at) & (MARK_STOP | MARK_PAUSE | MARK_CLOSER)):
        return GRAPHEME
    if not marks & MARK_STOP:
        return WORD
    return DOUBTFUL_SENTENCE if point_at(prose, last) == c"." and may_abbreviate(prose, last, following) else SENTENCE


cdef inline Py_ssize_t last_marked(const Prose* prose, u8 wanted, Py_ssize_t low, Py_ssize_t at) noexcept nogil:
    """The last such character from `low` to `at`, or a place before `low`."""
    cdef const void* data = prose.data
    cdef const u8* marks = prose.marks
    cdef int kind = prose.kind
    while at >= low and not marks[PyUnicode_READ(kind, data, at)] & wanted:
        at -= 1
    return at


cdef inline Py_ssize_t last_cut(Prose* prose, Level level, Py_ssize_t low, Py_ssize_t high) noexcept:
    """The last one after `low` and up to `high` that is of this level or better, or 0."""
    cdef Py_ssize_t cut, at
    if level == GRAPHEME:
        while high > low and level_at(prose, high) == NO_CUT:
            high -= 1
        return high if high > low else 0
    cdef u8 wanted = MARK_NEW_LINE | MARK_STOP * (level < LINE) | (MARK_SPACE | MARK_PAUSE) * (level == WORD)
    at = min(after_gap(prose, high), prose.size - 1)
    while True:
        at = last_marked(prose, wanted, low, at)
        if at < low:
            return 0
        if marks_at(prose, at) & MARK_SPACE:
            cut = at = before_gap(prose, at)
        else:
            cut = at + 1
            while marks_at(prose, cut) & MARK_CLOSER and cut - at <= MOST_CLOSERS:
                cut += 1
        if low < cut <= high and level_at(prose, cut) >= level:
            return cut
        at -= 1


cdef inline Py_ssize_t first_cut(Prose* prose, Level level, Py_ssize_t at, Py_ssize_t high) noexcept:
    """The first one from `at` on and before `high` that is of this level or better, or 0."""
    cdef u8 wanted = MARK_STOP | MARK_CLOSER if level > WORD else MARK_STOP | MARK_CLOSER | MARK_PAUSE
    cdef u8 gap = MARK_NEW_LINE if level > WORD else MARK_SPACE
    while at < high:
        if level == GRAPHEME or marks_at(prose, at - 1) & wanted or marks_at(prose, at) & gap:
            if level_at(prose, at) >= level:
                return at
        at += 1
    return 0
