# The primitives that work on many words at once, which words.h describes.

from core.types cimport u8, u32, u64

cdef extern from "words.h" nogil:
    enum:
        LANES "TM_LANES"

    ctypedef struct Key "tm_key":
        u64 low
        u64 high

    ctypedef struct Line "tm_line":
        Key keys[2]
        u32 values[2][4]

    ctypedef struct Lines "tm_lines":
        Line* lines
        u32 mask
        u32 salt

    ctypedef struct PairTable "tm_pairs":
        const u32* buckets
        const u64* slots
        const u32* merged
        size_t bucket_count
        size_t count
        size_t merge_count

    u32 pair_hash "TM_PAIR_HASH"(u32 left, u32 right)
    u32 pair_bit "TM_PAIR_BIT"(u32 hash)
    u32 pair_spread "TM_PAIR_SPREAD"(u32 left, u32 right, u32 bucket)

    ctypedef struct Row "tm_row":
        u32 ids[8]

    ctypedef struct Group "tm_group":
        u32 counts[8]
        Row* rows
        size_t width

    ctypedef struct WordSimd "tm_word_simd":
        void (*find_values)(
            const Lines*, const u8*, const u32*, const u32*, size_t, u32*, u32*, u32*, u64*
        ) noexcept nogil
        void (*skip_slots)(const u32*, const u32*, u32*, size_t) noexcept nogil
        void (*rank_groups)(const PairTable*, Group**, size_t) noexcept nogil
        void (*plan_merges)(const PairTable*, Group**, size_t) noexcept nogil
        size_t (*make_merges)(const PairTable*, Group**, size_t) noexcept nogil
