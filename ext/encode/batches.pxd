# Words to ids, a batch at a time: the cache, then the file's table of proven words, then the model.
#
# The first pass takes every word that the cache's lines have and notes the misses without branching on them. The misses
# are then resolved together, and their ids spliced in between the hits.
#
#     words      the | tok | of | zyx | tok      "the" and "of" are in the cache
#     hits       279   315
#     id starts  0     1     1    2     2     2  a word with no ids is a miss
#     misses     tok: one proven token   zyx: merged in a lane   tok: a twin of the first
#     ids        279 | 11463 | 315 | 1167 41988 | 11463

from libc.string cimport memcpy

from cache.words cimport SHORT_IDS, Cache, allocate_cache, empty_cache, free_cache, remember_long, remember_short
from core.buffers cimport copy_chunks
from core.codes cimport SLACK
from core.ids cimport Ids, Run, more_ids
from core.text cimport Span
from core.types cimport u8, u32, u64
from core.words cimport Words
from encode.misses cimport WORDS_PER_BATCH, Miss, MissBuffers, Misses, resolve_misses, text_at
from models.model cimport Model
from simd.simd cimport simd
from simd.words cimport Line, Lines

cdef enum:
    # The cache is judged on this many words. Where it does not pay, it rests for this many.
    TRIAL_WORDS = 4096
    RESTING_WORDS = 65536
    # Hits are copied this many at a time, so that the copy between two misses seldom loops.
    HITS_PER_COPY = 32


cdef struct Batch:
    MissBuffers buffers
    Cache cache
    bint rests
    Cache no_cache
    Line empty_line
    u64 until_review
    u64 seen_on_trial
    u64 missed_on_trial
    # In this call.
    u64 words_seen
    u64 words_missed
    # Of each word's line in the cache.
    u32 places[WORDS_PER_BATCH + 8]
    u32 hits[WORDS_PER_BATCH * SHORT_IDS + SLACK]
    u32 id_starts[WORDS_PER_BATCH + 8]
    u64 missed[WORDS_PER_BATCH >> 6]
    u32 numbers[WORDS_PER_BATCH + 8]
    Misses misses
    size_t miss_count


cdef inline size_t take_hits(Batch* batch, const Cache* cache, const u8* text, Words words) noexcept nogil:
    """Lists the misses and counts them."""
    cdef Lines lines = Lines(cache.lines, cache.line_mask, cache.salt * sizeof(Line))
    simd.words.join_values(
        &lines, text, words.starts, words.ends, words.count, batch.places, batch.hits, batch.id_starts, batch.missed
    )
    cdef size_t index, number, count = simd.bit_positions(batch.missed, (words.count + 63) // 64, batch.numbers)
    for index in range(count):
        number = batch.misses.all[index].number = batch.numbers[index]
        batch.misses.all[index].word = Span(words.starts[number], words.ends[number])
    return count


cdef inline void remember_misses(Batch* batch, Cache* shared, const u8* text) noexcept nogil:
    cdef Cache cache = shared[0]
    cdef const u32* fresh = <u32*>batch.buffers.fresh.data
    cdef Misses* misses = &batch.misses
    cdef size_t index, crowded = 0
    cdef Miss* miss
    for index in range(misses.recalled_count):
        miss = misses.recalled[index]
        remember_short(
            &cache, text_at(text, miss.word), batch.places[miss.number], fresh + miss.ids.first, miss.ids.count
        )
    for index in range(misses.unknown_count):
        miss = misses.likely[crowded] = misses.unknown[index]
        crowded += not remember_short(
            &cache, text_at(text, miss.word), batch.places[miss.number], fresh + miss.ids.first, miss.ids.count
        )
    # Words that crowd one line push each other out, so they get a record too.
    for index in range(crowded):
        miss = misses.likely[index]
        remember_long(&cache, text_at(text, miss.word), miss.hash, fresh + miss.ids.first, miss.ids.count)
    shared.used = cache.used


cdef inline u32* copy_hits(u32* out, const u32* hits, size_t count) noexcept nogil:
    cdef size_t done = HITS_PER_COPY
    memcpy(out, hits, HITS_PER_COPY * sizeof(u32))
    while done < count:
        memcpy(out + done, hits + done, HITS_PER_COPY * sizeof(u32))
        done += HITS_PER_COPY
    return out + count


cdef inline int splice(Batch* batch, size_t word_count, size_t miss_count, Ids* ids) except -1 nogil:
    cdef const Miss* misses = batch.misses.all
    cdef const u32* fresh = <u32*>batch.buffers.fresh.data
    cdef size_t index, at, done = 0, total = batch.id_starts[word_count]
    cdef Run run
    for index in range(miss_count):
        total += misses[misses[index].original].ids.count
    cdef u32* out = more_ids(ids, total)
    ids.count += total
    for index in range(miss_count):
        at, run = batch.id_starts[misses[index].number], misses[misses[index].original].ids
        out, done = copy_hits(out, batch.hits + done, at - done), at
        copy_chunks(out, fresh + run.first, run.count * sizeof(u32))
        out += run.count
    copy_hits(out, batch.hits + done, batch.id_starts[word_count] - done)
    return 0


cdef inline void count_word_ids(Batch* batch, size_t word_count, u32* counts) noexcept nogil:
    """How many ids each word of the last batch got."""
    cdef const Miss* misses = batch.misses.all
    cdef size_t index
    for index in range(word_count):
        counts[index] = batch.id_starts[index + 1] - batch.id_starts[index]
    for index in range(batch.miss_count):
        counts[misses[index].number] = misses[misses[index].original].ids.count


cdef inline void replace_cache(Batch* batch, size_t size) noexcept nogil:
    """A process that encodes one short text should not pay for the cache's pages, so it starts at rest."""
    free_cache(&batch.cache)
    batch.cache = batch.no_cache = empty_cache(&batch.empty_line, size)
    batch.rests, batch.until_review = True, TRIAL_WORDS


cdef inline void review_cache(Batch* batch) noexcept nogil:
    """Looking up and storing a word costs about an eighth of merging it."""
    batch.rests = not batch.rests and 8 * batch.missed_on_trial > 7 * batch.seen_on_trial
    if batch.cache.memory == NULL:
        allocate_cache(&batch.cache)
    batch.seen_on_trial = batch.missed_on_trial = 0
    batch.until_review = RESTING_WORDS if batch.rests else TRIAL_WORDS


cdef inline int encode_words(const Model* model, Batch* batch, const u8* text, Words words, Ids* ids) except -1 nogil:
    """At most WORDS_PER_BATCH of them. A model whose salt is 0 uses no cache."""
    if model.salt and batch.seen_on_trial >= batch.until_review:
        review_cache(batch)
    batch.cache.salt = model.salt
    cdef Cache* cache = &batch.cache if model.salt and not batch.rests else &batch.no_cache
    cdef size_t count = take_hits(batch, cache, text, words), missed = 0
    if count:
        resolve_misses(model, cache, &batch.misses, text, count, &batch.buffers)
        missed = batch.misses.unknown_count
        if cache.memory != NULL:
            remember_misses(batch, cache, text)
    splice(batch, words.count, count, ids)
    batch.miss_count = count
    batch.words_seen += words.count
    batch.words_missed += missed
    if model.salt:
        batch.seen_on_trial += words.count
        batch.missed_on_trial += missed
    return 0
