#include "simd.h"

/* The compiler turns these vectors into SSE2 or NEON. */
#define TIER
#define VECTOR 4
typedef uint32_t vec __attribute__((vector_size(16)));

static inline vec choose(vec mask, vec a, vec b) { return (a & mask) | (b & ~mask); }

static inline vec least(vec a, vec b) { return choose((vec)(a < b), a, b); }

static inline int any(vec mask) { return (mask[0] | mask[1] | mask[2] | mask[3]) != 0; }

static inline vec scale(vec hashes, uint32_t count) {
    for (int lane = 0; lane < VECTOR; lane++) hashes[lane] = (uint32_t)((uint64_t)hashes[lane] * count >> 32);
    return hashes;
}

static inline vec gather(const uint32_t *table, vec at) {
    return (vec){table[at[0]], table[at[1]], table[at[2]], table[at[3]]};
}

static inline void gather_halves(const uint64_t *table, const uint32_t *places, vec *low, vec *high) {
    vec at = {places[0], places[1], places[2], places[3]};
    *low = gather((const uint32_t *)table, 2 * at);
    *high = gather((const uint32_t *)table + 1, 2 * at);
}

#include "lanes.h"

static void find_values(const tm_lines *cache, const uint8_t *text, const uint32_t *starts, const uint32_t *ends,
                        size_t count, uint32_t *places, uint32_t *ids, uint32_t *counts, uint64_t *missed) {
    const uint64_t mix = 0x9E3779B97F4A7C15;
    const tm_lines lines = *cache;
    tm_key keys[64];
    for (size_t first = 0; first < count; first += 64) {
        size_t run = count - first < 64 ? count - first : 64;
        uint64_t misses = 0;
        for (size_t i = 0, word = first; i < run; i++, word++) {
            tm_key key = keys[i] = tm_key_of(text + starts[word], ends[word] - starts[word]);
            places[word] = ((uint32_t)((key.low + key.high * mix) * mix >> 40) ^ lines.salt) & lines.mask;
            __builtin_prefetch((const uint8_t *)lines.lines + places[word]);
        }
        for (size_t i = 0, word = first; i < run; i++, word++) {
            const tm_line *line = (const void *)((const uint8_t *)lines.lines + places[word]);
            size_t way = ((line->keys[0].low ^ keys[i].low) | (line->keys[0].high ^ keys[i].high)) != 0;
            uint32_t found = ((line->keys[way].low ^ keys[i].low) | (line->keys[way].high ^ keys[i].high)) == 0;
            uint32_t last = line->values[way][3], length = last >> 24 & -found;
            memcpy(ids + 4 * word, line->values[way], 16);
            ids[4 * word + 3] = last & 0xFFFFFF;
            counts[word] = length;
            misses |= (uint64_t)(length == 0) << i;
        }
        missed[first / 64] = misses;
    }
}

static void skip_slots(const uint32_t *slots, const uint32_t *tags, uint32_t *places, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t at = places[i];
        while (at < places[i] + 8 && slots[at] != TM_NO_ID && slots[at] >> 22 != tags[i]) at++;
        places[i] = at;
    }
}

const tm_word_simd tm_portable_words = {find_values, skip_slots, rank_groups, plan_merges, make_merges};
