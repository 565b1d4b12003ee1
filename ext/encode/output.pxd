# The tokens of one call, of which the caller may want only the first few, the last few, or the number.

from libc.stdint cimport SIZE_MAX
from libc.string cimport memcpy, memmove

from core.buffers cimport Buffer, reserve
from core.ids cimport Ids, more_ids
from core.text cimport Span, Text, add_span, source_span
from core.types cimport u8, u32

cdef enum:
    # Tokens that are no longer among the last few are let go this many at a time.
    SURPLUS_TOKENS = 1 << 15


cdef struct OutputBuffers:
    Buffer ids
    Buffer offsets
    Buffer spellings


cdef struct Spelling:
    # A token whose text is not its vocabulary entry. The text follows; `index` counts dropped tokens too.
    size_t index
    size_t size


cdef struct Output:
    OutputBuffers* buffers
    Ids ids
    # The template's ids come before this one, and are never dropped.
    size_t first
    size_t limit
    bint keeps_last
    size_t dropped
    bint wants_offsets
    size_t spellings_size
    # In place of each token's id, the number of its word. That goes up by the step with each word, and the step is 0
    # where the caller has split the text and does the counting.
    bint wants_words
    u32 word
    u32 word_step


cdef inline size_t room_left(const Output* output) noexcept nogil:
    """How many more tokens are wanted."""
    if output.keeps_last:
        return SIZE_MAX
    return output.limit - min(output.limit, output.ids.count - output.first)


cdef inline size_t spelling_size(size_t size) noexcept nogil:
    return sizeof(Spelling) + (size + 7) // 8 * 8


cdef inline int add_spelling(Output* output, Text text) except -1 nogil:
    cdef size_t start = output.spellings_size
    output.spellings_size += spelling_size(text.size)
    cdef Spelling* spelling = <Spelling*>(<u8*>reserve(&output.buffers.spellings, output.spellings_size) + start)
    spelling[0] = Spelling(output.dropped + output.ids.count, text.size)
    memcpy(spelling + 1, text.data, text.size)
    return 0


cdef inline int add_id(Output* output, u32 id, Span source) except -1 nogil:
    more_ids(&output.ids, 1)[0] = output.word if output.wants_words else id
    output.word += output.word_step
    if output.wants_offsets:
        add_span(&output.buffers.offsets, output.ids.count, source.start, source.end)
    output.ids.count += 1
    return 0


cdef inline int add_located(Output* output, u32 id, Text text, bint spelled) except -1 nogil:
    """Adds the token that covers a text."""
    if not output.wants_offsets:
        return add_id(output, id, Span(0, 0))
    if spelled:
        add_spelling(output, text)
    return add_id(output, id, source_span(text, 0, text.size))


cdef inline void drop_surplus(Output* output) noexcept nogil:
    """Leaves at most `limit` tokens."""
    cdef size_t count = output.ids.count - output.first, surplus = count - min(count, output.limit), start = 0
    output.ids.count -= surplus
    if surplus == 0 or not output.keeps_last:
        return
    output.dropped += surplus
    cdef u32* ids = <u32*>output.buffers.ids.data + output.first
    memmove(ids, ids + surplus, output.limit * sizeof(u32))
    if output.wants_offsets:
        memmove(output.buffers.offsets.data, <Span*>output.buffers.offsets.data + surplus, output.limit * sizeof(Span))
    cdef u8* spellings = output.buffers.spellings.data
    while start < output.spellings_size and (<Spelling*>(spellings + start)).index < output.dropped:
        start += spelling_size((<Spelling*>(spellings + start)).size)
    if start:
        output.spellings_size -= start
        memmove(spellings, spellings + start, output.spellings_size)


cdef inline bint is_complete(Output* output) noexcept nogil:
    """Whether no more tokens are wanted. Asking now and then also keeps the last few from piling up."""
    if output.keeps_last and (output.ids.count - output.first) // 2 > output.limit + SURPLUS_TOKENS // 2:
        drop_surplus(output)
    return room_left(output) == 0
