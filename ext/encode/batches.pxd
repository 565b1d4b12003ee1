# Words to ids, a batch at a time: the cache, then the file's table of proven words, then the model.
#
# The first pass takes every word that the short cache has and notes the misses without branching on them. The misses
# are then resolved together, and their ids spliced in between the hits.
#
#     words    the | tok | of | zyx | tok      "the" and "of" are in the short cache
#     hits     279   315
#     gaps     (at 1, word 1)  (at 2, word 3)  (at 2, word 4)
#     misses   tok: one proven token   zyx: merged in a row   tok: a twin of the first
#     ids      279 | 11463 | 315 | 1167 41988 | 11463

from libc.string cimport memset

from cache.words cimport (
    SHORT_IDS, Cache, allocate_cache, empty_cache, free_cache, likely_record, long_entry, record_count, record_holds,
    remember_long, remember_short,
)
from core.buffers cimport Buffer
from core.codes cimport BPE, NO_ID, SLACK
from core.ids cimport Ids, add_ids, more_ids
from core.tables cimport WordTable, confirm_slot, hash_text, likely_slot, same_bytes, scale
from core.text cimport Span, Text
from core.types cimport u8, u16, u32, u64
from core.words cimport Words, word_at
from core.writer cimport TextBuffer, Writer, extend
from models.bpe cimport ModelBuffers, merge_word
from models.bpe_rows cimport ROW_SYMBOLS, WORDS_PER_BATCH, RowBuffers, Rows, add_row, init_rows, merge_rows
from models.bpe_symbols cimport first_symbols
from models.model cimport Model, Tokens, add_token, most_tokens, proven_token, write_marked
from models.word cimport encode_word
from simd.simd cimport KEY_RUN, Key, Line, prefetch, simd

cdef enum:
    TWIN_SLOTS = 2048
    # The cache is judged on this many words. Where it does not pay, it rests for this many.
    TRIAL_WORDS = 4096
    RESTING_WORDS = 65536


cdef enum Origin:
    FROM_MODEL
    FROM_ROW
    FROM_CACHE
    FROM_TWIN


cdef struct Miss:
    u64 hash
    const u32* record
    # Where the word as the model sees it lies, in the text or in `marked`, and its likely slot in the file.
    Span spelled
    u64 model_hash
    u32 slot
    # Its ids in `fresh`. FROM_TWIN: `first` is the earlier miss of the same word.
    u32 first
    u32 count
    Origin origin


cdef struct Gap:
    # Where the ids of a word that missed belong among those of the hits.
    u16 at
    u16 word


cdef struct BatchBuffers:
    Buffer fresh
    Buffer extents
    ModelBuffers model
    TextBuffer marked
    RowBuffers rows


cdef struct Batch:
    BatchBuffers buffers
    Cache cache
    bint rests
    # `cache`, or `no_cache` while it rests.
    Cache* consulted
    Cache no_cache
    Line empty_line
    u64 until_review
    u64 seen_on_trial
    u64 missed_on_trial
    # In this call.
    u64 words_seen
    u64 words_missed
    # Of each word's line in the cache.
    u32 places[WORDS_PER_BATCH + KEY_RUN]
    u32 hits[WORDS_PER_BATCH * SHORT_IDS + SLACK]
    Gap gaps[WORDS_PER_BATCH + 1]
    Miss misses[WORDS_PER_BATCH]
    # The misses that are neither in the cache nor twins.
    Miss* unknown[WORDS_PER_BATCH]
    # By hash, a miss that may be the same word. Never cleared: an entry is checked before it is believed.
    u16 twins[TWIN_SLOTS]
    Rows rows


cdef inline void place_run(Batch* batch, const u8* text, Words words, size_t first, Key* keys) noexcept nogil:
    if first < words.count:
        simd.place_keys(
            text, words.starts + first, words.ends + first, min(words.count - first, <size_t>KEY_RUN),
            batch.consulted.line_mask, batch.consulted.salt * sizeof(Line), keys + first % (2 * KEY_RUN),
            batch.places + first,
        )


cdef inline size_t take_hits(Batch* batch, const u8* text, Words words) noexcept nogil:
    """Returns the number of misses. The gap after the last one has the number of ids."""
    cdef Key keys[2 * KEY_RUN]
    cdef size_t first, missed = 0
    batch.gaps[0] = Gap(0, 0)
    # Placing stays a run ahead, so that waiting for the next run's lines overlaps with joining this one.
    place_run(batch, text, words, 0, keys)
    for first in range(min(words.count, <size_t>KEY_RUN)):
        prefetch(<u8*>batch.consulted.lines + batch.places[first])
    first = 0
    while first < words.count:
        place_run(batch, text, words, first + KEY_RUN, keys)
        missed += simd.join_values(
            batch.consulted.lines, &keys[first % (2 * KEY_RUN)], batch.places + first,
            min(words.count - first, <size_t>KEY_RUN), batch.hits, <u32*>(batch.gaps + missed),
        )
        first += KEY_RUN
    return missed


cdef inline Py_ssize_t recall_misses(
    const WordTable* table, Batch* batch, const u8* text, const Words* words, size_t count, Ids* fresh
) except -1 nogil:
    """Settles the misses that the long cache has or that repeat another, and counts the rest."""
    cdef Miss* miss
    cdef Text word, other
    cdef size_t index, twin, unknown = 0
    for index in range(count):
        miss = batch.misses + index
        miss.hash = hash_text(word_at(text, words, batch.gaps[index].word))
        prefetch(long_entry(batch.consulted, miss.hash))
        prefetch(table.slots + scale(miss.hash, table.count))
    for index in range(count):
        miss = batch.misses + index
        miss.record = likely_record(batch.consulted, miss.hash)
        prefetch(miss.record)

    for index in range(count):
        miss = batch.misses + index
        word = word_at(text, words, batch.gaps[index].word)
        if miss.record != NULL and record_holds(batch.consulted, miss.record, word):
            miss.origin, miss.first, miss.count = FROM_CACHE, fresh.count, record_count(miss.record)
            add_ids(fresh, miss.record + 1, miss.count)
            continue
        twin = batch.twins[miss.hash >> 32 & TWIN_SLOTS - 1]
        if twin < index and batch.misses[twin].hash == miss.hash:
            other = word_at(text, words, batch.gaps[twin].word)
            if other.size == word.size and same_bytes(other.data, word.data, word.size):
                miss.origin, miss.first = FROM_TWIN, twin
                continue
        batch.twins[miss.hash >> 32 & TWIN_SLOTS - 1] = index
        miss.spelled = Span(word.data - text, word.data - text + word.size)
        miss.model_hash = miss.hash
        batch.unknown[unknown] = miss
        unknown += 1
    return unknown


cdef inline Text spelling(const u8* text, const Miss* miss) noexcept nogil:
    return Text(text + miss.spelled.start, miss.spelled.end - miss.spelled.start, NULL)


cdef inline const u8* mark_unknown(const Model* model, Batch* batch, const u8* text, size_t count) except NULL nogil:
    cdef Writer writer = Writer(&batch.buffers.marked, 0, False)
    cdef Miss* miss
    cdef size_t index, start
    for index in range(count):
        miss = batch.unknown[index]
        start = writer.size
        write_marked(model, spelling(text, miss), &writer)
        miss.spelled = Span(start, writer.size)
    text = extend(&writer, 0) - writer.size
    for index in range(count):
        miss = batch.unknown[index]
        miss.model_hash = hash_text(spelling(text, miss))
        prefetch(model.words.slots + scale(miss.model_hash, model.words.count))
    return text


cdef inline void find_slots(const WordTable* table, Miss** misses, size_t count) noexcept nogil:
    """A lookup reads a slot, an offset and a string, each behind the last; so all words take each step together."""
    cdef size_t index, id
    cdef Miss* miss
    for index in range(count):
        miss = misses[index]
        miss.slot = likely_slot(table, miss.model_hash, scale(miss.model_hash, table.count))
        miss.first = min(<size_t>table.slots[miss.slot] & NO_ID, table.words.count) if miss.slot < table.count else 0
        prefetch(table.words.offsets + miss.first)
    for index in range(count):
        prefetch(table.words.data + min(<size_t>table.words.offsets[misses[index].first], table.words.size))


cdef inline int run_model(const Model* model, Batch* batch, Text word, Miss* miss, Ids* fresh) except -1 nogil:
    # Twice as much, because a row's width is a power of two.
    cdef Tokens tokens = Tokens(more_ids(fresh, 2 * most_tokens(model, word.size) + 8), NULL, 0)
    cdef u32 id = proven_token(confirm_slot(&model.words, word, miss.model_hash, miss.slot))
    miss.first = fresh.count
    if id != NO_ID:
        add_token(&tokens, id, 0, 0)
    elif model.kind != BPE:
        encode_word(model, word, &batch.buffers.model, &tokens)
    else:
        first_symbols(model, word, &tokens)
        if 2 <= tokens.count <= ROW_SYMBOLS and model.ties == NULL:
            miss.origin, miss.count = FROM_ROW, tokens.count
            fresh.count += add_row(
                model, &batch.rows, &batch.buffers.rows, word, <u32*>fresh.buffer.data, fresh.count, tokens.count
            )
            return 0
        merge_word(model, &tokens, 0, &batch.buffers.model)
    miss.origin, miss.count = FROM_MODEL, tokens.count
    fresh.count += tokens.count
    return 0


cdef inline int resolve_misses(
    const Model* model, Batch* batch, const u8* text, const Words* words, size_t count
) except -1 nogil:
    cdef Ids fresh = Ids(&batch.buffers.fresh, 0)
    cdef size_t index
    count = recall_misses(&model.words, batch, text, words, count, &fresh)
    if count == 0:
        return 0
    batch.words_missed += count
    if model.marker.size:
        text = mark_unknown(model, batch, text, count)
    find_slots(&model.words, batch.unknown, count)
    memset(batch.rows.counts, 0, sizeof(batch.rows.counts))
    batch.rows.lookup_count = 0
    for index in range(count):
        run_model(model, batch, spelling(text, batch.unknown[index]), batch.unknown[index], &fresh)
    if model.kind == BPE:
        merge_rows(model, &batch.rows, &batch.buffers.rows, <u32*>fresh.buffer.data)
    return 0


cdef inline size_t close_row(u32* ids, size_t count) noexcept nogil:
    cdef size_t at, kept = 0
    cdef u32 id
    for at in range(count):
        id = ids[at]
        ids[kept] = id
        kept += id != NO_ID
    return kept


cdef inline int encode_batch(const Model* model, Batch* batch, const u8* text, Words words, Ids* ids) except -1 nogil:
    cdef size_t count = take_hits(batch, text, words), index, at, done = 0
    resolve_misses(model, batch, text, &words, count)
    cdef u32* fresh = <u32*>batch.buffers.fresh.data
    cdef Miss* miss
    cdef Text word
    cdef bint had_room
    for index in range(count):
        add_ids(ids, batch.hits + done, batch.gaps[index].at - done)
        done = batch.gaps[index].at
        miss = batch.misses + index
        if miss.origin == FROM_TWIN:
            miss = batch.misses + miss.first
        else:
            if miss.origin == FROM_ROW:
                miss.count = close_row(fresh + miss.first, miss.count)
            if batch.consulted.memory != NULL:
                at = batch.gaps[index].word
                word = word_at(text, &words, at)
                had_room = remember_short(batch.consulted, word, batch.places[at], fresh + miss.first, miss.count)
                # Words that crowd one line push each other out, so they get a record too.
                if not had_room and miss.origin != FROM_CACHE:
                    remember_long(batch.consulted, word, miss.hash, fresh + miss.first, miss.count)
        add_ids(ids, fresh + miss.first, miss.count)
    return add_ids(ids, batch.hits + done, batch.gaps[count].at - done)


cdef inline void replace_cache(Batch* batch, size_t size) noexcept nogil:
    """A process that encodes one short text should not pay for the cache's pages, so it starts at rest."""
    free_cache(&batch.cache)
    batch.cache = batch.no_cache = empty_cache(&batch.empty_line, size)
    batch.rests, batch.until_review = True, TRIAL_WORDS


cdef inline void init_batch(Batch* batch) noexcept nogil:
    replace_cache(batch, 0)
    init_rows(&batch.rows)


cdef inline void review_cache(Batch* batch) noexcept nogil:
    """Looking up and storing a word costs about an eighth of merging it."""
    batch.rests = not batch.rests and 8 * batch.missed_on_trial > 7 * batch.seen_on_trial
    if batch.cache.memory == NULL:
        allocate_cache(&batch.cache)
    batch.seen_on_trial = batch.missed_on_trial = 0
    batch.until_review = RESTING_WORDS if batch.rests else TRIAL_WORDS


cdef inline int encode_words(const Model* model, Batch* batch, const u8* text, Words words, Ids* ids) except -1 nogil:
    """At most WORDS_PER_BATCH of them. A model whose salt is 0 uses no cache."""
    cdef u64 missed = batch.words_missed
    if model.salt and batch.seen_on_trial >= batch.until_review:
        review_cache(batch)
    batch.cache.salt = model.salt
    batch.consulted = &batch.cache if model.salt and not batch.rests else &batch.no_cache
    encode_batch(model, batch, text, words, ids)
    batch.words_seen += words.count
    if model.salt:
        batch.seen_on_trial += words.count
        batch.missed_on_trial += batch.words_missed - missed
    return 0
