# What a traced chat template calls for each message. tokmap.chat.renderers.jinja.tracing explains.

from cpython.unicode cimport PyUnicode_Tailmatch

cimport cython

cdef enum:
    # In a note, in place of a message's index.
    OPENS_TAG = -2
    CLOSES_TAG = -3


cdef class Notes:
    """Notes how many pieces of text had been written, and which message or tag follows them."""

    # After the given messages, those that the template made itself.
    cdef readonly list messages
    cdef readonly list places
    cdef readonly list notes
    cdef list out
    cdef dict indices
    # The message whose turn is being written, and that of the loop around the current one.
    cdef readonly Py_ssize_t current
    cdef Py_ssize_t outer
    cdef readonly list outers

    def __init__(self, list messages not None, list out not None):
        self.messages, self.out, self.places, self.notes = messages, out, [], []
        self.current, self.outer, self.outers = -1, -1, []

    def begin(self):
        """Jinja starts again where a compiled template gave up."""
        self.current, self.outer, self.outers = -1, -1, []
        return ""

    def enter(self):
        self.outers.append(self.outer)
        self.outer = self.current
        return ""

    def visit(self, item):
        if type(item) is not dict or "role" not in <dict>item:
            return ""
        # A loop within a turn that goes back to earlier messages only looks something up.
        self.current = max(self.index_of(item), self.outer)
        return self.note(self.current)

    def leave(self):
        cdef Py_ssize_t outer = self.outer
        self.outer = self.outers.pop()
        if outer == self.current:
            return ""
        self.current = outer
        return self.note(outer)

    def open_tag(self):
        return self.note(OPENS_TAG)

    def close_tag(self):
        return self.note(CLOSES_TAG)

    cpdef str note(self, Py_ssize_t note):
        self.places.append(len(self.out))
        self.notes.append(note)
        return ""

    cdef Py_ssize_t index_of(self, item) except -1:
        cdef Py_ssize_t at
        for at in range(self.current + 1, min(self.current + 4, len(self.messages))):
            if self.messages[at] is item:
                return at
        if self.indices is None:
            self.indices = {id(self.messages[at]): at for at in range(len(self.messages))}
            self.messages = self.messages.copy()
        at = self.indices.setdefault(id(item), len(self.messages))
        if at == len(self.messages):
            self.messages.append(item)
        return at


@cython.boundscheck(True)
def runs_of(list pieces not None, list places not None, list notes not None):
    """Where each run of the joined pieces starts, its message, and the start and end of each tag's text."""
    cdef list starts = [], owners = [], edges = []
    cdef Py_ssize_t at, note, place, piece = 0, start = 0, size = 0, owner = -1, last = OPENS_TAG, depth = 0
    for at in range(len(notes) + 1):
        place = places[at] if at < len(notes) else len(pieces)
        while piece < place:
            size += len(pieces[piece])
            piece += 1
        # Of the notes at one place, the last counts.
        if size > start and owner != last:
            starts.append(start)
            owners.append(owner)
            last = owner
        start = size
        if at == len(notes):
            break
        note = notes[at]
        if note == OPENS_TAG or note == CLOSES_TAG and depth:
            if depth == (note == CLOSES_TAG):
                edges.append(size)
            depth += 1 if note == OPENS_TAG else -1
        elif note >= -1:
            owner = note
    return starts or [0], owners or [-1], edges[:len(edges) - 1] if depth else edges


cdef inline bint has_at(str text, part, Py_ssize_t start, Py_ssize_t stop, int side) except -1:
    """Whether `part` starts that stretch of the text, or with a `side` of 1 ends it."""
    return PyUnicode_Tailmatch(text, part, start, stop, side)


@cython.boundscheck(True)
def usual_answers(str text not None, list starts not None, list owners not None, list messages not None, markers):
    """The start and end of what the model wrote in each turn, if each message has one run, in order, and the
    turns start and end with the usual markers. Otherwise None, and `tracing.turns` takes the long way."""
    cdef tuple headers = markers.headers
    cdef Py_ssize_t run, start, stop, count = 0, blanks = markers.blanks
    cdef list sampled = []
    closer, user_header = markers.closer, markers.user_header
    if blanks < 0 or markers.early_header:
        return None
    for run in range(len(owners)):
        if owners[run] < 0:
            continue
        if owners[run] != count:
            return None
        start, stop = starts[run], starts[run + 1] if run + 1 < len(starts) else len(text)
        role = messages[count]["role"]
        count += 1
        if role == "assistant":
            for header, length in headers:
                if has_at(text, header, start, stop, -1):
                    start += <Py_ssize_t>length
                    break
            else:
                return None
            if not has_at(text, closer, start, stop, 1):
                return None
            sampled += start, stop - blanks
        elif role == "user" and not has_at(text, user_header, start, stop, -1):
            return None
    return sampled if count == len(messages) else None
