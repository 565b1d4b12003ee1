# How often each word occurs: a hash table with linear probing.
#
#     up to 16 bytes   the key is the word, padded with 0xFF
#     longer           the key is its hash with 0xFF, which starts no word, as the first byte; then where its record is

from libc.stdlib cimport free
from libc.string cimport memchr, memcpy, memset

from core.buffers cimport Buffer, detach, reserve
from core.tables cimport MIX_A, MIX_B, hash_text, same_bytes
from core.text cimport Text
from core.types cimport u8, u32, u64
from core.words cimport Words, word_at
from simd.simd cimport Key, fold, key_of, prefetch, rarely, store32

cdef enum:
    # This many words' slots are fetched before any is read.
    TALLY_RUN = 128
    FEWEST_SLOTS = 1 << 12


cdef struct Tallied:
    Key key
    # 0 in an empty slot.
    u64 count


cdef struct Tally:
    Buffer slots
    # The long words, each after its size.
    Buffer records
    size_t slot_count
    size_t used
    size_t records_size
    # Each table has its own. Words moved in slot order to a table of the same hash would crowd together.
    u64 seed


cdef inline bint is_long(Key key) noexcept nogil:
    return <u8>key.low == 0xFF


cdef inline Key tally_key(Text word) noexcept nogil:
    return Key(hash_text(word) | 0xFF, 0) if rarely(word.size > 16) else key_of(word.data, word.size)


cdef inline Tallied* home_slot(const Tally* tally, Key key) noexcept nogil:
    cdef u64 hash = fold(key.low ^ tally.seed, key.high ^ MIX_B) * MIX_A
    return <Tallied*>tally.slots.data + ((hash >> 32) * tally.slot_count >> 32)


cdef inline Tallied* next_slot(const Tally* tally, Tallied* slot) noexcept nogil:
    return slot + 1 if slot + 1 != <Tallied*>tally.slots.data + tally.slot_count else <Tallied*>tally.slots.data


cdef inline Text tallied_word(const Tally* tally, const Tallied* slot) noexcept nogil:
    cdef u32 size
    if is_long(slot.key):
        memcpy(&size, tally.records.data + slot.key.high, 4)
        return Text(tally.records.data + slot.key.high + 4, size, NULL)
    cdef const u8* padding = <const u8*>memchr(slot, 0xFF, 16)
    return Text(<const u8*>slot, 16 if padding == NULL else padding - <const u8*>slot, NULL)


cdef inline int make_slots(Tally* tally, size_t more) except -1 nogil:
    """Keeps the table at most five eighths full with `more` further words."""
    if 8 * (tally.used + more) <= 5 * tally.slot_count:
        return 0
    cdef size_t index, old_count = tally.slot_count
    cdef size_t count = max(2 * old_count, 2 * (tally.used + more), <size_t>FEWEST_SLOTS)
    cdef Buffer larger = Buffer(NULL, 0)
    memset(reserve(&larger, count * sizeof(Tallied)), 0, count * sizeof(Tallied))
    cdef Tallied* old = <Tallied*>detach(&tally.slots)
    cdef Tallied* slot
    tally.slots, tally.slot_count = larger, count
    for index in range(old_count):
        if old[index].count:
            slot = home_slot(tally, Key(old[index].key.low, 0) if is_long(old[index].key) else old[index].key)
            while slot.count:
                slot = next_slot(tally, slot)
            slot[0] = old[index]
    free(old)
    return 0


cdef inline Tallied* short_slot(Tally* tally, Tallied* slot, Key key) noexcept nogil:
    """The key's slot, from its home on. The caller must give a new one a count."""
    while rarely(slot.key.low ^ key.low | slot.key.high ^ key.high):
        if slot.count == 0:
            slot.key = key
            break
        slot = next_slot(tally, slot)
    tally.used += slot.count == 0
    return slot


cdef inline Tallied* long_slot(Tally* tally, Tallied* slot, Key key, Text word) except NULL nogil:
    cdef Text known
    while slot.count:
        if slot.key.low == key.low:
            known = tallied_word(tally, slot)
            if known.size == word.size and same_bytes(known.data, word.data, word.size):
                return slot
        slot = next_slot(tally, slot)
    cdef u8* record = <u8*>reserve(&tally.records, tally.records_size + 4 + word.size) + tally.records_size
    store32(record, word.size)
    memcpy(record + 4, word.data, word.size)
    slot.key = Key(key.low, tally.records_size)
    tally.records_size += 4 + word.size
    tally.used += 1
    return slot


cdef inline int tally_words(Tally* tally, const u8* text, Words words, const u64* counts) except -1 nogil:
    """Without `counts`, each counts once."""
    cdef Key keys[TALLY_RUN]
    cdef Tallied* homes[TALLY_RUN]
    cdef Tallied* slot
    cdef size_t first = 0, index, size
    while first < words.count:
        size = min(words.count - first, <size_t>TALLY_RUN)
        make_slots(tally, size)
        for index in range(size):
            keys[index] = tally_key(word_at(text, &words, first + index))
            homes[index] = home_slot(tally, keys[index])
            prefetch(homes[index])
            prefetch(&homes[index].count)
        for index in range(size):
            if rarely(is_long(keys[index])):
                slot = long_slot(tally, homes[index], keys[index], word_at(text, &words, first + index))
            else:
                slot = short_slot(tally, homes[index], keys[index])
            slot.count += 1 if counts == NULL else counts[first + index]
        first += size
    return 0


cdef inline void clear_tally(Tally* tally) noexcept nogil:
    free(detach(&tally.slots))
    free(detach(&tally.records))
    tally.slot_count = tally.used = tally.records_size = 0


cdef inline int move_tally(Tally* target, Tally* source, Buffer* scratch) except -1 nogil:
    cdef u32 bounds[TALLY_RUN + 1]
    cdef u64 counts[TALLY_RUN]
    cdef Words words = Words(&bounds[0], &bounds[1], 0)
    cdef const Tallied* slots = <Tallied*>source.slots.data
    cdef Text word
    cdef size_t index
    bounds[0] = 0
    for index in range(source.slot_count):
        if slots[index].count:
            word = tallied_word(source, slots + index)
            memcpy(<u8*>reserve(scratch, bounds[words.count] + word.size) + bounds[words.count], word.data, word.size)
            bounds[words.count + 1], counts[words.count] = bounds[words.count] + word.size, slots[index].count
            words.count += 1
        if words.count == TALLY_RUN or bounds[words.count] >> 20 or index + 1 == source.slot_count:
            tally_words(target, scratch.data, words, counts)
            words.count = 0
    clear_tally(source)
    return 0
