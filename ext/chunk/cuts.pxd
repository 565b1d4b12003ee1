# The places where a text may be cut, and how good each is. A cut is where a chunk ends, before any whitespace.

from cpython.unicode cimport Py_UNICODE_ISALNUM, Py_UNICODE_ISALPHA, Py_UNICODE_ISDECIMAL
from cpython.unicode cimport Py_UNICODE_ISLOWER, Py_UNICODE_ISUPPER

from chunk.marks cimport (
    CUT_DOUBTFUL_SENTENCE, CUT_GRAPHEME, CUT_INNER_LINE, CUT_INNER_PARAGRAPH, CUT_LINE, CUT_NONE, CUT_PARAGRAPH,
    CUT_SENTENCE, CUT_WORD, MARK_CLOSER, MARK_DOT, MARK_NEW_LINE, MARK_NEW_PAGE, MARK_OPENER, MARK_PAUSE, MARK_SPACE,
    MARK_STOP, OUTLINE_LEVEL, OUTLINE_VERBATIM,
)
from core.tables cimport CharTable, char_class
from core.text cimport Text
from core.types cimport u8, u32
from normalize.clusters cimport BREAK_PROPERTY, CONSONANT, PICTOGRAPH, is_cluster_edge
from simd.simd cimport write_char

cdef extern from "Python.h":
    u32 PyUnicode_READ(int kind, const void* data, Py_ssize_t at) nogil

cdef enum:
    # How far back an emoji sequence or a conjunct is followed, and a sentence's closing quotes.
    CLUSTER_CONTEXT = 64
    MOST_CLOSERS = 4
    # How far after a full stop the next letter is looked for.
    LETTER_REACH = 16
    # The lengths at which editors and typesetters wrap a line.
    SHORTEST_WRAPPED = 40
    LONGEST_WRAPPED = 160


cdef struct Prose:
    const void* data
    int kind
    Py_ssize_t size
    # For each code point.
    const u8* marks
    CharTable clusters
    # For each character of a Markdown text and for its end; NULL for plain text.
    const u8* outline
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


cdef inline Py_ssize_t last_marked(const Prose* prose, u8 wanted, Py_ssize_t low, Py_ssize_t at) noexcept nogil:
    """The last such character from `low` to `at`, or a place before `low`."""
    cdef const void* data = prose.data
    cdef const u8* marks = prose.marks
    cdef int kind = prose.kind
    while at >= low and not marks[PyUnicode_READ(kind, data, at)] & wanted:
        at -= 1
    return at


cdef inline bint is_closer(const Prose* prose, Py_ssize_t at) noexcept nogil:
    cdef u8 marks = marks_at(prose, at)
    return marks & MARK_CLOSER and (not marks & MARK_OPENER or marks_at(prose, at + 1) & (MARK_SPACE | MARK_CLOSER))


cdef inline bint has_case(u32 point) noexcept:
    return Py_UNICODE_ISLOWER(point) or Py_UNICODE_ISUPPER(point)


cdef inline bint may_abbreviate(const Prose* prose, Py_ssize_t dot, Py_ssize_t following) noexcept:
    """As in "e.g. this", "ca. 20 people", "J. Smith", "Dr. Smith" and a list's "2. Then"."""
    cdef Py_ssize_t at
    for at in range(following, following + LETTER_REACH):
        if Py_UNICODE_ISLOWER(point_at(prose, at)):
            return True
        if Py_UNICODE_ISALPHA(point_at(prose, at)) or marks_at(prose, at) & (MARK_STOP | MARK_NEW_LINE):
            break
    at = dot - 1
    if Py_UNICODE_ISDECIMAL(point_at(prose, at)):
        at -= 1 + (Py_UNICODE_ISDECIMAL(point_at(prose, at - 1)) != 0)
        if at < 0 or marks_at(prose, at) & MARK_NEW_LINE:
            return True
        return marks_at(prose, at) & marks_at(prose, at - 1) & MARK_SPACE
    at -= Py_UNICODE_ISLOWER(point_at(prose, at)) != 0
    return Py_UNICODE_ISUPPER(point_at(prose, at)) and (at == 0 or marks_at(prose, at - 1) & MARK_SPACE)


cdef inline int level_in_line(const Prose* prose, Py_ssize_t at, Py_ssize_t following) noexcept:
    """What the punctuation before `at` makes of the place. `following` is the next character that is no space."""
    cdef Py_ssize_t last = at - 1
    while is_closer(prose, last) and at - last <= MOST_CLOSERS:
        last -= 1
    cdef u8 marks = marks_at(prose, last), ending = MARK_STOP | MARK_PAUSE
    cdef u32 after = point_at(prose, at)
    if following == at:
        if not marks & ending or marks_at(prose, at) & ending or is_closer(prose, at):
            return CUT_GRAPHEME
        # ASCII's punctuation also stands inside numbers, names and addresses, but not before a script without case.
        if point_at(prose, last) < 0x80 and (has_case(after) or not Py_UNICODE_ISALPHA(after)):
            return CUT_GRAPHEME
        if marks & MARK_DOT and Py_UNICODE_ISDECIMAL(after):
            return CUT_GRAPHEME if Py_UNICODE_ISDECIMAL(point_at(prose, last - 1)) else CUT_DOUBTFUL_SENTENCE
        if marks & MARK_DOT and has_case(after) and has_case(point_at(prose, last - 1)):
            return CUT_GRAPHEME
    if not marks & MARK_STOP:
        return CUT_WORD
    if marks & MARK_PAUSE or marks & MARK_DOT and may_abbreviate(prose, last, following):
        return CUT_DOUBTFUL_SENTENCE
    return CUT_SENTENCE


cdef inline int lines_in(const Prose* prose, Py_ssize_t at, Py_ssize_t following) noexcept nogil:
    """The line breaks in some whitespace, counted up to about two."""
    cdef int lines = 0
    cdef u8 marks
    while at < following and lines < 2:
        marks = marks_at(prose, at)
        if marks & MARK_NEW_LINE and not (point_at(prose, at) == 13 and point_at(prose, at + 1) == 10):
            lines += 2 if marks & MARK_NEW_PAGE else 1
        at += 1
    return lines


cdef inline bint is_wrapped(Prose* prose, Py_ssize_t at, Py_ssize_t following) noexcept:
    """Whether a line break of plain text is inside a sentence, as in a mail, a book or a page of a PDF.

    The line is long and has no stop at its end, and it or one of the next two starts in lower case. The lines of a
    log, a table or a list do not.
    """
    cdef u32 after = point_at(prose, following)
    if not Py_UNICODE_ISALNUM(after) and after not in (c"(", c'"', 0x201C):
        return False
    cdef Py_ssize_t start = last_marked(prose, MARK_NEW_LINE, max(at - LONGEST_WRAPPED - 1, 0), at - 1) + 1
    if not SHORTEST_WRAPPED <= at - start <= LONGEST_WRAPPED or level_in_line(prose, at, following) > CUT_WORD:
        return False
    if Py_UNICODE_ISLOWER(after) or Py_UNICODE_ISLOWER(point_at(prose, after_gap(prose, start))):
        return True
    for start in range(following, min(following + LONGEST_WRAPPED, prose.size)):
        if marks_at(prose, start) & MARK_NEW_LINE:
            return Py_UNICODE_ISLOWER(point_at(prose, after_gap(prose, start)))
    return False


cdef inline int level_at(Prose* prose, Py_ssize_t at) noexcept:
    if not is_edge(prose, at) or is_gap(prose, at - 1):
        return CUT_NONE
    cdef Py_ssize_t following = after_gap(prose, at)
    cdef int lines = lines_in(prose, at, following)
    if not prose.outline:
        if lines == 1:
            return CUT_INNER_LINE if is_wrapped(prose, at, following) else CUT_LINE
        return CUT_PARAGRAPH if lines else level_in_line(prose, at, following)
    cdef u8 outline = prose.outline[following]
    if lines and outline & OUTLINE_LEVEL:
        return outline & OUTLINE_LEVEL
    cdef int level = level_in_line(prose, at, following)
    if outline & OUTLINE_VERBATIM:
        return CUT_INNER_PARAGRAPH if lines > 1 else CUT_INNER_LINE if lines else min(level, CUT_DOUBTFUL_SENTENCE)
    return CUT_LINE if lines > 1 else max(level, CUT_INNER_LINE) if lines else level


cdef inline Py_ssize_t last_cut(Prose* prose, int level, Py_ssize_t low, Py_ssize_t high) noexcept:
    """The last one after `low` and up to `high` that is of this level or better, or 0."""
    cdef Py_ssize_t cut, at
    if level == CUT_GRAPHEME:
        while high > low and level_at(prose, high) == CUT_NONE:
            high -= 1
        return high if high > low else 0
    cdef u8 wanted = MARK_NEW_LINE | MARK_STOP * (level < CUT_LINE) | (MARK_SPACE | MARK_PAUSE) * (level == CUT_WORD)
    at = min(after_gap(prose, high), prose.size - 1)
    while True:
        at = last_marked(prose, wanted, low, at)
        if at < low:
            return 0
        if marks_at(prose, at) & MARK_SPACE:
            cut = before_gap(prose, at)
            # Most line breaks are passed in the search for a paragraph, and need no closer look.
            if level > CUT_LINE and not prose.outline and lines_in(prose, cut, after_gap(prose, at)) < 2:
                at = cut - 1
                continue
            at = cut
        else:
            cut = at + 1
            while is_closer(prose, cut) and cut - at <= MOST_CLOSERS:
                cut += 1
        if low < cut <= high and level_at(prose, cut) >= level:
            return cut
        at -= 1


cdef inline Py_ssize_t first_cut(Prose* prose, int level, Py_ssize_t at, Py_ssize_t high) noexcept:
    """The first one from `at` on and before `high` that is of this level or better, or 0."""
    cdef u8 wanted = MARK_STOP | MARK_CLOSER if level > CUT_WORD else MARK_STOP | MARK_CLOSER | MARK_PAUSE
    cdef u8 gap = MARK_NEW_LINE if level > CUT_WORD else MARK_SPACE
    while at < high:
        if level == CUT_GRAPHEME or marks_at(prose, at - 1) & wanted or marks_at(prose, at) & gap:
            if level_at(prose, at) >= level:
                return at
        at += 1
    return 0
