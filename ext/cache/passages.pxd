# The cache of whole passages between added tokens. Each request of a conversation repeats the messages
# before it, and nothing outside a passage changes its ids. Like long words, passages are appended until
# their memory is full, and a lookup compares all their bytes.

from libc.string cimport memcmp, memcpy, memset

from cache.words cimport PASSAGE_BYTES
from core.codes cimport SLACK
from core.tables cimport hash_text, scale
from core.text cimport Text
from core.types cimport u32

cdef enum:
    LONGEST_PASSAGE = PASSAGE_BYTES // 16
    PASSAGE_PLACES = 1 << 15


cdef struct Passage:
    # Its ids follow, and then its bytes.
    u32 size
    u32 count
    u32 words
    u32 parse_special


cdef struct Passages:
    # By hash, where a passage starts, in 32-bit units after this struct, plus one.
    u32 places[PASSAGE_PLACES]
    u32 used


cdef inline u32* passage_place(Passages* passages, Text text) noexcept nogil:
    return &passages.places[scale(hash_text(text), PASSAGE_PLACES)]


cdef inline const u32* passage_ids(const Passage* passage) noexcept nogil:
    return <const u32*>(passage + 1)


cdef inline const Passage* find_passage(Passages* passages, u32 place, Text text, bint parse_special) noexcept nogil:
    if place == 0:
        return NULL
    cdef const Passage* passage = <Passage*>(<u32*>(passages + 1) + place - 1)
    if passage.size != text.size or passage.parse_special != parse_special:
        return NULL
    return passage if memcmp(passage_ids(passage) + passage.count, text.data, text.size) == 0 else NULL


cdef inline void keep_passage(Passages* passages, u32* place, Passage passage, const u32* ids, Text text) noexcept nogil:
    cdef size_t units = (sizeof(Passage) + text.size + 3) // 4 + passage.count
    cdef size_t room = (PASSAGE_BYTES - sizeof(Passages) - SLACK) // 4
    if units > room:
        return
    if passages.used + units > room:
        memset(passages, 0, sizeof(Passages))
    cdef Passage* record = <Passage*>(<u32*>(passages + 1) + passages.used)
    record[0] = passage
    memcpy(record + 1, ids, passage.count * sizeof(u32))
    memcpy(<u32*>passage_ids(record) + passage.count, text.data, text.size)
    place[0] = passages.used + 1
    passages.used += units
