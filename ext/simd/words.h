/* The per-CPU primitives that work on many words at once: the cache's lines, the file's slots, and BPE in lanes. */
#ifndef TOKMAP_WORDS_H
#define TOKMAP_WORDS_H

#include <stddef.h>
#include <stdint.h>

/* A word of up to 16 bytes, padded with 0xFF; all ones for a longer one. */
typedef struct {
    uint64_t low, high;
} tm_key;

/* A cache line of two entries. A value is up to four 24-bit numbers, and its last byte counts them. */
typedef struct {
    tm_key keys[2];
    uint32_t values[2][4];
} tm_line;

/* A key's line is at its hash, which is the tier's own, xored with `salt` and masked. Both count bytes. */
typedef struct {
    tm_line *lines;
    uint32_t mask, salt;
} tm_lines;

/* Has the compiler read lanes back from memory, which is quicker than extracting them from the vector. */
#define TM_READ_BACK(values, count) __asm__("" : "+m"(*(uint32_t(*)[count])(values)))

#define TM_LANES 8
#define TM_NO_ID ((1u << 21) - 1)
#define TM_NO_RANK ((1u << 22) - 1)

/* A perfect hash of the merges. A pair's bucket has 16 bits that rule out most absent pairs, and above them the pilot
 * that sends the pair to its slot: left id << 43 | right id << 22 | rank. */
typedef struct {
    const uint32_t *buckets;
    const uint64_t *slots;
    /* The token that each rank makes; past its end, the rank is the token's id. */
    const uint32_t *merged;
    size_t bucket_count, count, merge_count;
} tm_pairs;

/* Macros, so that they serve for one pair and for a vector of them. */
#define TM_PAIR_HASH(left, right) ((left) * 0x9E3779B1u + (right) * 0x85EBCA77u)
#define TM_PAIR_BIT(hash) ((hash) & 15u)
#define TM_PAIR_SPREAD(left, right, bucket) \
    (((left) * 0xC2B2AE3Du + (right) * 0x27D4EB2Fu + 0x165667B1u) * ((bucket) >> 15 | 1u))

/* One place of eight words: each one's symbol, and the rank << 8 of the pair that starts with it. */
typedef struct {
    uint32_t ids[TM_LANES], ranks[TM_LANES];
} tm_row;

/* Eight words side by side. */
typedef struct {
    uint32_t counts[TM_LANES];
    /* Each word's next merge as rank << 8 | place, the token it makes between its neighbours, and the slots of the
     * two new pairs. */
    uint32_t best[TM_LANES], before[TM_LANES], made[TM_LANES], after[TM_LANES];
    uint32_t slot_before[TM_LANES], slot_after[TM_LANES];
    /* From rows[-1] to rows[width] may be read. */
    tm_row *rows;
    /* No word that can still merge is longer. */
    size_t width;
} tm_group;

typedef struct {
    /* Notes for each word the place of its line, its four ids and their count, which is 0 if the line lacks the word.
     * A mask has a bit for each of those. May write for seven words more. */
    void (*find_values)(const tm_lines *lines, const uint8_t *text, const uint32_t *starts, const uint32_t *ends,
                        size_t count, uint32_t *places, uint32_t *ids, uint32_t *counts, uint64_t *missed);
    /* Moves each place on to the first slot that is empty or has the tag, by at most eight slots. */
    void (*skip_slots)(const uint32_t *slots, const uint32_t *tags, uint32_t *places, size_t count);
    /* Given the counts and the ids, ranks every pair and finds the best. */
    void (*rank_groups)(const tm_pairs *pairs, tm_group **groups, size_t count);
    /* Finds what the best merges make, and begins to look up the new pairs. */
    void (*plan_merges)(const tm_pairs *pairs, tm_group **groups, size_t count);
    /* Makes them and finds the next. Keeps the groups that have one, and counts those. */
    size_t (*make_merges)(const tm_pairs *pairs, tm_group **groups, size_t count);
} tm_word_simd;

extern const tm_word_simd tm_portable_words, tm_avx2_words;

#endif
