# The words of a batch that the cache's lines lack.
#
# They go through a series of sieves: an earlier miss of the same word, the cache's records, the file's table of
# proven words, and last the model. Each sieve first sorts all the words into likely and unlikely without a branch,
# and prefetches for the likely; only then does it compare their bytes, when the outcome is seldom a surprise.

from cache.words cimport Cache, likely_record, long_entry, record_count, record_holds
from core.buffers cimport Buffer, copy_chunks, reserve
from core.codes cimport BPE, NO_ID, UNIGRAM
from core.ids cimport Ids, Run, more_ids
from core.tables cimport WordTable, confirm_slot, hash_text, same_bytes, scale, word_tag
from core.text cimport Span, Text
from core.types cimport u8, u16, u32, u64
from core.writer cimport TextBuffer, Writer, extend
from models.bpe cimport merge_word
from models.bpe_lanes cimport LANE_SYMBOLS, merge_in_lanes
from models.bpe_symbols cimport first_symbols
from models.model cimport Model, ModelBuffers, Tokens, most_tokens, proven_token, write_marked_plainly
from models.unigram cimport Path, follow_path
from models.unigram_lattice cimport (
    LATTICE_WORD, Lattice, Piece, add_to_lattice, empty_lattice, find_all_paths, link_pieces,
)
from models.word cimport encode_word
from simd.simd cimport prefetch, simd

cdef enum:
    WORDS_PER_BATCH = 4096
    TWIN_SLOTS = 2048


cdef struct Miss:
    # Its ids in `fresh`; first, so that a pointer to them is one to the miss.
    Run ids
    u64 hash
    Span word
    # The word as the model sees it, in the text or in `marked`.
    Span spelled
    # The miss whose ids it gets: itself, or an earlier one of the same word.
    u16 original
    # Which of the batch's words it is.
    u16 number
    u32 record


cdef struct MissBuffers:
    Buffer fresh
    Buffer extents
    ModelBuffers model
    TextBuffer marked
    Buffer spaced


cdef struct Misses:
    Miss all[WORDS_PER_BATCH]
    # Those that the cache's records had, and those that the file or the model encoded.
    Miss* recalled[WORDS_PER_BATCH + 1]
    size_t recalled_count
    Miss* unknown[WORDS_PER_BATCH + 1]
    size_t unknown_count
    Miss* likely[WORDS_PER_BATCH + 1]
    Miss* unlikely[WORDS_PER_BATCH + 1]
    u32 slots[WORDS_PER_BATCH + 1]
    u32 tags[WORDS_PER_BATCH]
    # By hash, a miss that may be the same word. Never cleared: an entry is checked before it is believed.
    u16 twins[TWIN_SLOTS]


cdef inline Text text_at(const u8* text, Span span) noexcept nogil:
    return Text(text + span.start, span.end - span.start, NULL)


cdef inline size_t sift_twins(const Cache* cache, Misses* misses, const u8* text, size_t count) noexcept nogil:
    """Leaves the first miss of each word in `unlikely`, and counts them."""
    cdef size_t index, twin, likely = 0, firsts = 0
    cdef bint is_twin
    cdef Miss* miss
    cdef Text word, other
    cdef u64 hash
    for index in range(count):
        miss = misses.all + index
        hash = miss.hash = hash_text(text_at(text, miss.word))
        prefetch(long_entry(cache, hash))
        twin = misses.twins[hash >> 32 & TWIN_SLOTS - 1]
        is_twin = (twin < index) & (misses.all[twin].hash == hash)
        miss.original = misses.twins[hash >> 32 & TWIN_SLOTS - 1] = index + (twin - index & -<size_t>is_twin)
        misses.likely[likely] = misses.unlikely[firsts] = miss
        likely, firsts = likely + is_twin, firsts + (not is_twin)
    for index in range(likely):
        miss = misses.likely[index]
        word, other = text_at(text, miss.word), text_at(text, misses.all[miss.original].word)
        if other.size != word.size or not same_bytes(other.data, word.data, word.size):
            miss.original = miss - &misses.all[0]
            misses.unlikely[firsts] = miss
            firsts += 1
    return firsts


cdef inline int sift_records(
    const Model* model, const Cache* shared, Misses* misses, const u8* text, size_t count, Ids* fresh
) except -1 nogil:
    """Parts `unlikely` into `recalled` and `unknown`."""
    cdef Cache cache = shared[0]
    cdef size_t index, likely = 0, unknown = 0, recalled = 0
    cdef const u32* record
    # With a marker, the file's table goes by another hash.
    cdef const u32* slots = model.words.slots
    cdef size_t slot_count = 0 if model.marker.size else model.words.count
    cdef Miss* miss
    for index in range(count):
        miss = misses.unlikely[index]
        miss.record = likely_record(&cache, miss.hash)
        prefetch(cache.arena + miss.record)
        prefetch(slots + scale(miss.hash, slot_count))
        misses.likely[likely] = misses.unknown[unknown] = miss
        likely, unknown = likely + (miss.record != 0), unknown + (miss.record == 0)
    for index in range(likely):
        miss = misses.likely[index]
        record = cache.arena + miss.record
        if record_holds(&cache, record, text_at(text, miss.word)):
            miss.ids = Run(fresh.count, record_count(record))
            copy_chunks(more_ids(fresh, miss.ids.count), record + 1, miss.ids.count * sizeof(u32))
            fresh.count += miss.ids.count
            misses.recalled[recalled] = miss
            recalled += 1
        else:
            misses.unknown[unknown] = miss
            unknown += 1
    misses.recalled_count, misses.unknown_count = recalled, unknown
    return 0


cdef inline const u8* spell_unknown(
    const Model* model, Misses* misses, const u8* text, TextBuffer* marked
) except NULL nogil:
    """Finds each word's first slot in the file and its tag. Returns the text that their spellings are in."""
    cdef Writer writer = Writer(marked, 0, False)
    cdef size_t index, start, count = misses.unknown_count, slot_count = model.words.count
    cdef Miss* miss
    cdef u64 hash
    if model.marker.size == 0:
        for index in range(count):
            miss = misses.unknown[index]
            miss.spelled = miss.word
            misses.slots[index], misses.tags[index] = scale(miss.hash, slot_count), word_tag(miss.hash)
        return text
    for index in range(count):
        miss, start = misses.unknown[index], writer.size
        write_marked_plainly(model, text_at(text, miss.word), &writer)
        miss.spelled = Span(start, writer.size)
    text = extend(&writer, 0) - writer.size
    for index in range(count):
        hash = hash_text(text_at(text, misses.unknown[index].spelled))
        misses.slots[index], misses.tags[index] = scale(hash, slot_count), word_tag(hash)
        prefetch(model.words.slots + misses.slots[index])
    return text


cdef inline Py_ssize_t sift_proven(const Model* model, Misses* misses, const u8* text, Ids* fresh) except -1 nogil:
    """Leaves the unknown words that are not one proven token in `unlikely`, and counts them.

    A lookup reads a slot, an offset and a string, each behind the last; so all words take each step together.
    """
    cdef WordTable table = model.words
    cdef size_t index, likely = 0, left = 0
    cdef u32 slot, entry, id
    cdef Miss* miss
    simd.words.skip_slots(table.slots, misses.tags, misses.slots, misses.unknown_count)
    for index in range(misses.unknown_count):
        slot = misses.slots[index]
        entry = table.slots[slot]
        prefetch(table.words.offsets + min(<size_t>entry & NO_ID, table.words.count))
        misses.likely[likely] = misses.unlikely[left] = misses.unknown[index]
        misses.slots[likely], misses.tags[likely] = slot, misses.tags[index]
        likely, left = likely + (entry != NO_ID), left + (entry == NO_ID)
    for index in range(likely):
        id = min(<size_t>table.slots[misses.slots[index]] & NO_ID, table.words.count)
        prefetch(table.words.data + min(<size_t>table.words.offsets[id], table.words.size))
    cdef u32* ids = more_ids(fresh, likely)
    for index in range(likely):
        miss = misses.likely[index]
        id = proven_token(confirm_slot(&table, text_at(text, miss.spelled), misses.tags[index], misses.slots[index]))
        ids[index], miss.ids = id, Run(fresh.count + index, 1)
        misses.unlikely[left] = miss
        left += id == NO_ID
    fresh.count += likely
    return left


cdef inline int run_lattices(
    const Model* model, Miss** misses, const u8* text, size_t count, Ids* fresh, ModelBuffers* buffers
) except -1 nogil:
    cdef Lattice* lattice = <Lattice*>reserve(&buffers.sorted, sizeof(Lattice))
    cdef size_t piece_count, added = 0, done = 0
    cdef Path* paths
    cdef Text word
    cdef Tokens tokens
    while done < count:
        empty_lattice(lattice, buffers)
        while added < count and add_to_lattice(
            model, lattice, text_at(text, misses[added].spelled), <Piece*>buffers.merged.data
        ):
            added += 1
        piece_count = link_pieces(model, lattice, buffers)
        find_all_paths(lattice, <Piece*>buffers.merged.data, piece_count)
        paths = lattice.paths
        while done < added:
            word = text_at(text, misses[done].spelled)
            tokens = Tokens(more_ids(fresh, word.size), NULL, 0)
            follow_path(model, word, paths, &tokens)
            misses[done].ids = Run(fresh.count, tokens.count)
            fresh.count += tokens.count
            paths, done = paths + word.size + 1, done + 1
    return 0


cdef inline int run_model(
    const Model* model, Misses* misses, const u8* text, size_t count, Ids* fresh, ModelBuffers* buffers
) except -1 nogil:
    """Short words are put aside, and then go through the model together."""
    cdef size_t index, short_words = 0
    cdef Miss* miss
    cdef Text word
    cdef Tokens tokens
    for index in range(count):
        miss = misses.unlikely[index]
        word = text_at(text, miss.spelled)
        if model.kind == UNIGRAM and word.size <= LATTICE_WORD and model.unknown != NO_ID and not model.sums_floats:
            misses.likely[short_words] = miss
            short_words += 1
            continue
        tokens = Tokens(more_ids(fresh, most_tokens(model, word.size)), NULL, 0)
        if model.kind != BPE:
            encode_word(model, word, buffers, &tokens)
        else:
            first_symbols(model, word, &tokens)
            if 2 <= tokens.count <= LANE_SYMBOLS and model.ties == NULL:
                misses.likely[short_words] = miss
                short_words += 1
            else:
                merge_word(model, &tokens, 0, buffers)
        miss.ids = Run(fresh.count, tokens.count)
        fresh.count += tokens.count
    if short_words and model.kind == BPE:
        return merge_in_lanes(model, <Run**>misses.likely, short_words, fresh, buffers)
    return run_lattices(model, misses.likely, text, short_words, fresh, buffers) if short_words else 0


cdef inline int resolve_misses(
    const Model* model, const Cache* cache, Misses* misses, const u8* text, size_t count, MissBuffers* buffers
) except -1 nogil:
    """Given each one's word."""
    cdef Ids fresh = Ids(&buffers.fresh, 0)
    sift_records(model, cache, misses, text, sift_twins(cache, misses, text, count), &fresh)
    if misses.unknown_count:
        text = spell_unknown(model, misses, text, &buffers.marked)
        count = sift_proven(model, misses, text, &fresh)
        run_model(model, misses, text, count, &fresh, &buffers.model)
    return 0
