# Words to ids, a batch at a time: the cache, then the file's table of proven words, then the model.
#
# The first pass gives every word a cell of four ids, from the cache's lines, and notes the misses without branching on
# them. The misses are then resolved together and fill their cells, and the cells are closed up.
#
#     words      the | tok | of | zyx | tok      "the" and "of" are in the cache
#     counts     1     0     1    0     0        a word with no ids is a miss
#     misses     tok: one proven token   zyx: merged in a lane   tok: a twin of the first
#     ids        279 | 11463 | 315 | 1167 41988 | 11463

from libc.string cimport memcpy, memset

from cache.words cimport SHORT_IDS, Cache, allocate_cache, empty_cache, free_cache, remember_long, remember_short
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
    CELL_BYTES = 16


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
    u32 cell_memory[(WORDS_PER_BATCH + 16) * SHORT_IDS]
    # Where each word's ids start among the batch's, and then where they end. Until the cells are closed up, counts.
    u32 id_starts[WORDS_PER_BATCH + 16]
    u64 missed[WORDS_PER_BATCH >> 6]
    u32 numbers[WORDS_PER_BATCH + 8]
    Misses misses
    # For parts.pxd.
    u32 spaced_starts[WORDS_PER_BATCH]
    u32 spaced_ends[WORDS_PER_BATCH]
    u32 joined_starts[WORDS_PER_BATCH]
    u32 joined_ends[WORDS_PER_BATCH]


cdef inline u32* cells_of(Batch* batch) noexcept nogil:
    """Aligned, so that no vector lies across two of the CPU's cache lines."""
    return <u32*>(<size_t>&batch.cell_memory[0] + 31 & ~<size_t>31)


cdef inline size_t take_hits(Batch* batch, const Cache* cache, const u8* text, Words words) noexcept nogil:
    """Lists the misses and counts them."""
    cdef Lines lines = Lines(cache.lines, cache.line_mask, cache.salt * sizeof(Line))
    simd.words.find_values(
        &lines, text, words.starts, words.ends, words.count, batch.places, cells_of(batch), batch.id_starts,
        batch.missed,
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


cdef inline int close_up(Batch* batch, size_t word_count, size_t miss_count, Ids* ids) except -1 nogil:
    """Each cell is copied whole, and the next overwrites what it does not use."""
    cdef Miss* misses = batch.misses.all
    cdef Miss** overlong = batch.misses.likely
    cdef const u32* fresh = <u32*>batch.buffers.fresh.data
    cdef u32* cells = cells_of(batch)
    cdef u32* starts = batch.id_starts
    cdef size_t index, word, size, at = 0, overlong_count = 0, most = SHORT_IDS * (word_count - miss_count)
    cdef Run run
    for index in range(miss_count):
        word, run = misses[index].number, misses[misses[index].original].ids
        memcpy(cells + SHORT_IDS * word, fresh + run.first, CELL_BYTES)
        starts[word], overlong[overlong_count] = run.count, misses + index
        most, overlong_count = most + run.count, overlong_count + (run.count > SHORT_IDS)
    cdef u32* out = more_ids(ids, most)
    memset(starts + word_count, 0, 8 * sizeof(u32))
    for index in range(word_count // 8 + 1):
        for word in range(8):
            memcpy(out + at, cells + SHORT_IDS * (8 * index + word), CELL_BYTES)
            size, starts[8 * index + word] = starts[8 * index + word], at
            at += size
    ids.count += at
    for index in range(overlong_count):
        word, run = starts[overlong[index].number], misses[overlong[index].original].ids
        # Backwards from the end, up to the ids that the cell had.
        size = run.count
        while size > SHORT_IDS:
            size -= SHORT_IDS
            memcpy(out + word + size, fresh + run.first + size, CELL_BYTES)
    return 0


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
    close_up(batch, words.count, count, ids)
    batch.words_seen += words.count
    batch.words_missed += missed
    if model.salt:
        batch.seen_on_trial += words.count
        batch.missed_on_trial += missed
    return 0
