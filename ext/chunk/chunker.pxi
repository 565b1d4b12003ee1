# Cuts a text into chunks of a bounded number of tokens.
#
# The text is encoded once, a window at a time, to learn where its tokens start. That only guides the choice of a cut:
# a slice may encode otherwise alone than in its place, so each chunk is then counted alone, and shortened if it must.

from libc.string cimport memmove

from binding.strings cimport PyUnicode_DATA, PyUnicode_KIND
from chunk.cuts cimport Prose, after_gap, before_gap, first_cut, is_edge, last_cut, level_at
from core.buffers cimport Buffer, release, reserve
from core.tables cimport CHAR_BLOCKS, CharTable
from core.types cimport u8, u16, u32

cimport cython

from tokmap.errors import InputError

cdef enum:
    GUIDE_CHARS = 1 << 14
    # By how many tokens the guide is commonly wrong about a slice.
    GUIDE_ERROR = 4
    # More characters than this without a space are no word, but a script that has no spaces.
    WORD_CHARS = 32

cdef u16 blocks_in_order[CHAR_BLOCKS]
cdef size_t block_number
for block_number in range(CHAR_BLOCKS):
    blocks_in_order[block_number] = block_number


@cython.final
cdef class TokenGuide:
    """Where about the tokens of a text start."""

    cdef object kernels
    cdef str text
    cdef bint parse_special
    cdef Buffer starts
    cdef Py_ssize_t count
    # The text is read up to `read`, and nobody will ask about what lies before `needed`.
    cdef Py_ssize_t read
    cdef Py_ssize_t needed

    def __dealloc__(self):
        release(&self.starts, sizeof(Buffer), 0)

    cdef object offsets_of(self, str text):
        kernels = self.kernels
        offsets = kernels.place(text, kernels.encode(text, False, self.parse_special)) if kernels.places_ids else None
        return kernels.locate(text, self.parse_special)[0] if offsets is None else offsets

    cdef int read_on(self) except -1:
        cdef Py_ssize_t index, spent = self.token_at(self.needed), end = min(self.read + GUIDE_CHARS, len(self.text))
        if end < len(self.text):
            end = max(self.text.rfind(" ", end - WORD_CHARS, end), end - WORD_CHARS)
        cdef const u32[::1] offsets = self.offsets_of(self.text[self.read:end])
        cdef Py_ssize_t found = offsets.shape[0] // 2, latest = self.read
        cdef Py_ssize_t* starts = <Py_ssize_t*>reserve(&self.starts, (self.count + found) * sizeof(Py_ssize_t))
        if 2 * spent > self.count:
            self.count -= spent
            memmove(starts, starts + spent, self.count * sizeof(Py_ssize_t))
        starts += self.count
        for index in range(found):
            latest = max(latest, self.read + offsets[2 * index])
            starts[index] = latest
        self.count, self.read = self.count + found, end
        return 0

    cdef Py_ssize_t token_at(self, Py_ssize_t place) noexcept:
        """The first token that holds a character."""
        cdef const Py_ssize_t* starts = <Py_ssize_t*>self.starts.data
        cdef Py_ssize_t middle, low = 0, high = self.count
        while low < high:
            middle = (low + high) // 2
            if starts[middle] < place:
                low = middle + 1
            else:
                high = middle
        return low - (low > 0 and (low == self.count or starts[low] > place))

    cdef Py_ssize_t moved(self, Py_ssize_t place, Py_ssize_t tokens) except -1:
        """The place that many tokens further on, or back."""
        while self.read < len(self.text) and (self.read <= place or self.token_at(place) + tokens >= self.count):
            self.read_on()
        cdef Py_ssize_t index = self.token_at(place) + tokens
        return len(self.text) if index >= self.count else (<Py_ssize_t*>self.starts.data)[index] if index > 0 else 0


cdef struct Slice:
    Py_ssize_t start
    Py_ssize_t end
    Py_ssize_t count


@cython.final
cdef class Chunker:
    """Yields the start, end and count of each chunk. `room`, `overlap` and the counts are without the template."""

    cdef object count
    cdef str text
    cdef bint parse_special
    cdef Py_ssize_t room
    cdef Py_ssize_t overlap
    cdef tuple tables
    cdef Prose prose
    cdef TokenGuide guide
    # Of the text, without its last whitespace.
    cdef Py_ssize_t end
    # Held back, since the next may join it.
    cdef Slice held

    def __cinit__(
        self, kernels, str text not None, Py_ssize_t room, Py_ssize_t overlap, bint parse_special,
        const u8[::1] marks not None, const u8[::1] clusters not None, const u8[::1] outline,
    ):
        """`marks` and `clusters` have a byte for each code point. `outline` is None unless the text is Markdown."""
        if min(marks.shape[0], clusters.shape[0]) < 64 * CHAR_BLOCKS or not 0 <= overlap < room < 1LL << 32:
            raise ValueError("a table or a limit is out of range")
        if outline is not None:
            if outline.shape[0] <= len(text):
                raise ValueError("the outline is shorter than the text")
            self.prose.outline = &outline[0]
        self.count, self.text, self.parse_special = kernels.count, text, parse_special
        self.room, self.overlap, self.tables = room, overlap, (marks, clusters, outline)
        self.prose.data, self.prose.kind, self.prose.size = PyUnicode_DATA(text), PyUnicode_KIND(text), len(text)
        self.prose.marks = &marks[0]
        self.prose.clusters = CharTable(&blocks_in_order[0], &clusters[0], CHAR_BLOCKS - 1)
        self.guide = TokenGuide()
        self.guide.kernels, self.guide.text, self.guide.parse_special = kernels, text, parse_special
        self.end = before_gap(&self.prose, len(text))

    def __iter__(self):
        return self

    def __next__(self):
        cdef Slice done, following
        cdef Py_ssize_t joined = 0
        if self.held.end == 0 and self.end:
            self.held = self.first_slice()
        if self.held.start == self.end:
            raise StopIteration
        while self.held.end < self.end:
            self.guide.needed = self.held.start
            # Joining again and again means that the guide counts far too many, so it is trusted less and less.
            following = self.next_slice(self.room << min(max(joined - 1, 0), 24))
            if not self.join(following):
                break
            joined += 1
        else:
            following = Slice(self.end, self.end, 0)
        done, self.held = self.held, following
        return done.start, done.end, done.count

    cdef Slice measured(self, Py_ssize_t start, Py_ssize_t end) except *:
        return Slice(start, end, self.count(self.text[start:end], self.parse_special))

    cdef Slice first_slice(self) except *:
        cdef Py_ssize_t start = after_gap(&self.prose, 0)
        cdef Slice whole
        if self.end - start <= 4 * self.room:
            whole = self.measured(start, self.end)
            if whole.count <= self.room:
                return whole
        return self.with_whole_units(self.slice_from(start, start, self.room), start)

    cdef Slice next_slice(self, Py_ssize_t budget) except *:
        cdef Py_ssize_t fresh = after_gap(&self.prose, self.held.end)
        cdef Py_ssize_t start = self.overlap_start(fresh, self.overlap) if self.overlap else fresh
        return self.with_whole_units(self.slice_from(start, fresh, budget), fresh)

    cdef Slice with_whole_units(self, Slice found, Py_ssize_t fresh) except *:
        """Moves the end out of any sentence, line, code block or table that would fit in a chunk of its own.

        Each round takes the unit that the end is in: the text between the nearest two cuts of a better level.
        """
        cdef Prose* prose = &self.prose
        cdef Py_ssize_t before, start, reach, end
        cdef Slice unit, shorter
        cdef int level
        while found.end < self.end:
            level = max(level_at(prose, found.end) + 1, CUT_DOUBTFUL_SENTENCE)
            if level > CUT_SENTENCE:
                break
            before = last_cut(prose, level, fresh, found.end)
            if not before and self.held.end and level_at(prose, self.held.end) < level:
                break
            start = after_gap(prose, before) if before else fresh
            reach = max(self.guide.moved(start, self.room + 4 * GUIDE_ERROR), found.end)
            end = first_cut(prose, level, found.end + 1, min(reach + 1, self.end))
            if not end and reach < self.end:
                break
            unit = self.measured(start, end or self.end)
            if unit.count > self.room:
                break
            if before:
                shorter = self.measured(found.start, before)
                if shorter.count > self.room:
                    break
                found = shorter
            else:
                found = self.measured(self.overlap_start(fresh, min(self.overlap, self.room - unit.count)), unit.end)
                if found.count > self.room:
                    found = unit
        return found

    cdef bint join(self, Slice following) except -1:
        cdef Py_ssize_t most = self.room + GUIDE_ERROR
        if self.held.count + following.count > most and following.end > self.guide.moved(self.held.start, most):
            return False
        cdef Slice both = self.measured(self.held.start, following.end)
        if both.count <= self.room:
            self.held = both
        return both.count <= self.room

    cdef Py_ssize_t overlap_start(self, Py_ssize_t fresh, Py_ssize_t most) except -1:
        """Where up to `most` tokens of the held chunk are repeated from, or `fresh` if none can be."""
        cdef Prose* prose = &self.prose
        cdef Py_ssize_t cut, excess, end = self.held.end, tokens = most, low = self.held.start
        if not end or prose.outline and level_at(prose, end) >= CUT_SECTION:
            return fresh
        while tokens > 0:
            low = max(low + 1, before_gap(prose, self.guide.moved(end - 1, 1 - tokens)))
            cut = first_cut(prose, CUT_SENTENCE, low, (low + end) // 2)
            cut = cut or first_cut(prose, CUT_WORD, low, min(low + WORD_CHARS, end))
            if not cut and (end - low > WORD_CHARS or not self.is_in_word(low)):
                cut = first_cut(prose, CUT_GRAPHEME, low, end)
            if cut and prose.outline:
                cut = self.out_of_block(cut, end)
            if not cut:
                break
            low = after_gap(prose, cut)
            excess = self.measured(low, end).count - most
            if excess <= 0:
                return low
            tokens -= max(excess, most - tokens)
        return fresh

    cdef Py_ssize_t out_of_block(self, Py_ssize_t cut, Py_ssize_t end) noexcept:
        """Where an overlap may start, or 0: it takes no part of a code block or table that ends before `end`."""
        cdef Prose* prose = &self.prose
        if not prose.outline[after_gap(prose, cut)] & OUTLINE_VERBATIM or level_at(prose, cut) >= CUT_AFTER_HEADING:
            return cut
        return first_cut(prose, CUT_AFTER_HEADING, cut, end) or (cut if level_at(prose, end) < CUT_AFTER_HEADING else 0)

    cdef bint is_in_word(self, Py_ssize_t at) noexcept:
        cdef Py_ssize_t start = last_cut(&self.prose, CUT_WORD, max(at - WORD_CHARS, 0), at)
        cdef Py_ssize_t high = start + WORD_CHARS
        return at < high and (high >= self.end or first_cut(&self.prose, CUT_WORD, at, high))

    cdef Slice slice_from(self, Py_ssize_t start, Py_ssize_t fresh, Py_ssize_t budget) except *:
        """It ends after `fresh`, the first character that no chunk has yet, and gives up its overlap if it must."""
        cdef Py_ssize_t high = self.guide.moved(start, budget), step = 0
        cdef Py_ssize_t end = self.best_cut(fresh, self.guide.moved(start, budget + GUIDE_ERROR))
        cdef Slice found
        # Only a good cut is worth a count that will probably fail.
        if high < end < self.end and level_at(&self.prose, end) <= CUT_WORD:
            end = self.best_cut(fresh, high) or end
        while end:
            found = self.measured(start, end)
            if found.count <= self.room:
                if start < fresh and level_at(&self.prose, end) == CUT_GRAPHEME and end < self.end:
                    if end - fresh < WORD_CHARS and self.is_in_word(end):
                        break
                return found
            step = max(found.count - self.room, 2 * step)
            high = min(self.guide.moved(end - 1, 1 - min(step, 1LL << 32)), end - 1)
            end = self.best_cut(fresh, high if high > fresh else (fresh + end) // 2)
        return self.slice_from(fresh, fresh, budget) if start < fresh else self.one_grapheme(fresh, budget)

    cdef Slice one_grapheme(self, Py_ssize_t start, Py_ssize_t budget) except *:
        cdef Py_ssize_t end = start + 1
        while not is_edge(&self.prose, end):
            end += 1
        cdef Slice found = self.measured(start, end)
        if found.count <= self.room:
            return found
        if end == start + 1:
            raise InputError(
                f"max_tokens leaves room for {self.room} tokens of text, "
                f"but the character at {start} alone takes {found.count}",
                "max_tokens",
            )
        self.prose.broken_start, self.prose.broken_end = start, end
        start = after_gap(&self.prose, start)
        return self.slice_from(start, start, budget)

    cdef Py_ssize_t best_cut(self, Py_ssize_t fresh, Py_ssize_t high) except -1:
        """The last cut of the best level, or 0. An early one is passed over if what follows it must be cut anyway."""
        if high >= self.end:
            return self.end
        cdef Prose* prose = &self.prose
        cdef Py_ssize_t cut, reach, low = fresh, early = 0
        cdef int level
        for level in range(CUT_TOP_SECTION if prose.outline else CUT_PARAGRAPH, CUT_NONE, -1):
            if not prose.outline and (CUT_LINE < level < CUT_PARAGRAPH or CUT_INNER_LINE < level < CUT_SENTENCE):
                continue
            cut = last_cut(prose, level, low, high)
            if level == CUT_AFTER_HEADING and cut:
                # `with_whole_units` comes back to it if nothing of what follows can stay with the heading.
                low = early = cut
                continue
            if cut and (2 * cut >= fresh + high or level >= CUT_SECTION):
                return cut
            # Below a sentence, `with_whole_units` decides by an exact count whether to go back to an early cut.
            cut = cut or (early if level > CUT_SENTENCE else 0)
            if not cut:
                continue
            reach = self.guide.moved(after_gap(prose, cut), self.room - self.overlap + GUIDE_ERROR)
            if reach >= self.end or last_cut(prose, level, cut, reach):
                return cut
            low = early = cut
        return early
