# Unigram's words in parts, which repeat far more often than the words do.
#
# No piece spans a proven cut (split/parts.pxd), so the best path through a word is the best path through each of its
# parts. Only a word's first part has a marker, so the model is given a copy in which that part starts with a space:
#
#     text     call(x)  done        the words are "call(x)" and "done"
#     parts    " call" "(" "x" ")" " done"
#
# Rounding decides between equally good paths, and it depends on the score of all that comes before in the word. For
# a later part with such a tie the model gives NO_ID, and that part's word is then encoded whole.

from libc.string cimport memcpy

from core.buffers cimport reserve
from core.codes cimport NO_ID
from core.ids cimport Ids
from core.types cimport u8, u32
from core.words cimport Words
from encode.batches cimport Batch, encode_words
from encode.misses cimport WORDS_PER_BATCH
from models.model cimport Model
from simd.simd cimport load32


cdef struct Marker:
    u32 value
    u32 mask


cdef inline Marker marker_of(const Model* model) noexcept nogil:
    return Marker(load32(model.marker.data), <u32>((1ULL << 8 * min(model.marker.size, <size_t>4)) - 1))


cdef inline bint is_marked(Marker marker, const u8* word) noexcept nogil:
    return (word[0] == c" ") | ((load32(word) ^ marker.value) & marker.mask == 0)


cdef inline bint continues_word(const Model* model, const u8* text, Words words, size_t index) noexcept nogil:
    """Whether a part is not its word's first."""
    if not model.takes_parts or index == 0 or words.starts[index] != words.ends[index - 1]:
        return False
    return not is_marked(marker_of(model), text + words.starts[index])


cdef inline size_t end_with_word(const Model* model, const u8* text, Words* batch, size_t left) noexcept nogil:
    """Has a batch, the first few of the parts that are left, end with a word. Returns how many parts it uses up."""
    cdef size_t count = batch.count, fewer = WORDS_PER_BATCH
    while count < left and continues_word(model, text, batch[0], count):
        count += 1
    if count <= WORDS_PER_BATCH:
        batch.count = count
        return count
    while continues_word(model, text, batch[0], fewer):
        fewer -= 1
    if fewer:
        batch.count = fewer
        return fewer
    batch.ends, batch.count = batch.ends + count - 1, 1
    return count


cdef inline int encode_spaced(const Model* model, Batch* batch, const u8* text, Words parts, Ids* ids) except -1 nogil:
    cdef u32 origin = parts.starts[0], start, shift = 1 - origin, last_end = ~0U, adds
    cdef size_t index, size = parts.ends[parts.count - 1] - origin
    cdef u8* spaced = <u8*>reserve(&batch.buffers.spaced, size + 2)
    cdef Marker marker = marker_of(model)
    memcpy(spaced + 1, text + origin, size)
    for index in range(parts.count):
        start = parts.starts[index]
        adds = (start != last_end) & (not is_marked(marker, text + start))
        last_end = parts.ends[index]
        # The byte before a word was dropped, so a space may take its place. Byte 0 is only ever a space.
        spaced[start + shift - 1 & -adds] = c" "
        batch.spaced_starts[index], batch.spaced_ends[index] = start + shift - adds, last_end + shift
    return encode_words(model, batch, spaced, Words(&batch.spaced_starts[0], &batch.spaced_ends[0], parts.count), ids)


cdef inline Words join_tied(const Model* model, Batch* batch, const u8* text, Words parts, u32* ids) noexcept nogil:
    """The same parts, but for those of each word with a tie, which become one."""
    cdef Words joined = Words(&batch.joined_starts[0], &batch.joined_ends[0], 0)
    cdef size_t index = 0, done = 0, first
    while done < parts.count:
        while index < parts.count and ids[batch.id_starts[index]] != NO_ID:
            index += 1
        first = index
        while first < parts.count and continues_word(model, text, parts, first):
            first -= 1
        memcpy(joined.starts + joined.count, parts.starts + done, (first - done) * sizeof(u32))
        memcpy(joined.ends + joined.count, parts.ends + done, (first - done) * sizeof(u32))
        joined.count += first - done
        if index == parts.count:
            break
        while index + 1 < parts.count and continues_word(model, text, parts, index + 1):
            index += 1
        joined.starts[joined.count], joined.ends[joined.count] = parts.starts[first], parts.ends[index]
        joined.count += 1
        done = index = index + 1
    return joined


cdef inline int encode_batch(const Model* model, Batch* batch, const u8* text, Words* words, Ids* ids) except -1 nogil:
    """`encode_words` for any model. It may join some parts, and `batch.id_starts` then goes by the new `words`."""
    if not model.takes_parts:
        return encode_words(model, batch, text, words[0], ids)
    cdef size_t index, first = ids.count
    cdef u32 tied = 0
    encode_spaced(model, batch, text, words[0], ids)
    cdef u32* found = <u32*>ids.buffer.data + first
    for index in range(ids.count - first):
        tied |= found[index] + 1
    if tied > NO_ID:
        words[0], ids.count = join_tied(model, batch, text, words[0], found), first
        encode_spaced(model, batch, text, words[0], ids)
    return 0
