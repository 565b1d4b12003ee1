#include "simd.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define TIER __attribute__((target("avx2,bmi,popcnt")))
#define VECTOR 8
typedef uint32_t vec __attribute__((vector_size(32)));

TIER static inline __m256i load(const void *at) { return _mm256_loadu_si256(at); }

TIER static inline unsigned signs(__m256i mask) { return (unsigned)_mm256_movemask_ps((__m256)mask); }

TIER static inline vec choose(vec mask, vec a, vec b) { return (vec)_mm256_blendv_ps((__m256)b, (__m256)a, (__m256)mask); }

TIER static inline vec least(vec a, vec b) { return (vec)_mm256_min_epu32((__m256i)a, (__m256i)b); }

TIER static inline int any(vec mask) { return signs((__m256i)mask) != 0; }

TIER static inline vec scale(vec hashes, uint32_t count) {
    __m256i counts = _mm256_set1_epi32((int)count), even = _mm256_mul_epu32((__m256i)hashes, counts);
    __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64((__m256i)hashes, 32), counts);
    return (vec)_mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xAA);
}

/* The gather instructions are no faster than this on AMD, and far slower under Intel's newer microcode. */
#define LANE_32(lane) _mm256_set1_epi32((int)table[at[lane]])
#define LANE_64(lane) _mm256_set1_epi64x((long long)table[at[lane]])

TIER static inline vec gather(const uint32_t *table, vec places) {
    uint32_t at[8];
    memcpy(at, &places, sizeof at);
    TM_READ_BACK(at, 8);
    __m256i a = _mm256_blend_epi32(LANE_32(0), LANE_32(1), 0x02), b = _mm256_blend_epi32(LANE_32(2), LANE_32(3), 0x08);
    __m256i c = _mm256_blend_epi32(LANE_32(4), LANE_32(5), 0x20), d = _mm256_blend_epi32(LANE_32(6), LANE_32(7), 0x80);
    return (vec)_mm256_blend_epi32(_mm256_blend_epi32(a, b, 0x0C), _mm256_blend_epi32(c, d, 0xC0), 0xF0);
}

TIER static inline void gather_halves(const uint64_t *table, const uint32_t *at, vec *low, vec *high) {
    __m256i a = _mm256_blend_epi32(LANE_64(0), LANE_64(1), 0x0C), b = _mm256_blend_epi32(LANE_64(4), LANE_64(5), 0xC0);
    __m256i c = _mm256_blend_epi32(LANE_64(2), LANE_64(3), 0x0C), d = _mm256_blend_epi32(LANE_64(6), LANE_64(7), 0xC0);
    __m256 first = (__m256)_mm256_blend_epi32(a, b, 0xF0), second = (__m256)_mm256_blend_epi32(c, d, 0xF0);
    *low = (vec)_mm256_shuffle_ps(first, second, 0x88);
    *high = (vec)_mm256_shuffle_ps(first, second, 0xDD);
}

#include "lanes.h"

TIER static inline __m256i two_keys(const uint8_t *text, const uint32_t *starts, __m256i last_bytes) {
    const __m256i places = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    __m256i bytes = _mm256_loadu2_m128i((const void *)(text + starts[4]), (const void *)(text + starts[0]));
    return bytes | _mm256_cmpgt_epi8(places, last_bytes);
}

/* The sums of neighbouring lanes, as hadd gives them but sooner. */
TIER static inline vec add_pairs(vec a, vec b) {
    return (vec)_mm256_shuffle_ps((__m256)a, (__m256)b, 0x88) + (vec)_mm256_shuffle_ps((__m256)a, (__m256)b, 0xDD);
}

/* Leaves eight words' keys where their ids will be, word i beside word i + 4. */
TIER static inline void place_eight(tm_lines lines, const uint8_t *text, const uint32_t *starts, const uint32_t *ends,
                                    uint32_t *keys, uint32_t *places) {
    const vec mix = {0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F, 0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F};
    vec lasts = load_vec(ends) - load_vec(starts) - 1;
    __m256i spread = _mm256_shuffle_epi8((__m256i)(lasts | below(all(15), lasts)),
                                         (__m256i)((vec){0, 4, 8, 12, 0, 4, 8, 12} * 0x01010101));
    vec a = (vec)two_keys(text, starts, _mm256_shuffle_epi32(spread, 0x00));
    vec b = (vec)two_keys(text, starts + 1, _mm256_shuffle_epi32(spread, 0x55));
    vec c = (vec)two_keys(text, starts + 2, _mm256_shuffle_epi32(spread, 0xAA));
    vec d = (vec)two_keys(text, starts + 3, _mm256_shuffle_epi32(spread, 0xFF));
    store_vec(keys, a), store_vec(keys + 8, b), store_vec(keys + 16, c), store_vec(keys + 24, d);
    vec hashes = add_pairs(add_pairs(a * mix, b * mix), add_pairs(c * mix, d * mix));
    hashes = (hashes ^ hashes >> 16) * 0x2C1B3C6D;
    store_vec(places, (hashes >> 8 ^ lines.salt) & lines.mask);
}

/* A line's two values, but zeros for an entry with another key. */
TIER static inline __m256i match(const uint8_t *lines, const uint32_t *keys, const uint32_t *places, int word) {
    const uint8_t *line = lines + places[word];
    __m256i key = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(keys + word % 4 * 8 + word / 4 * 4)));
    __m256i same = _mm256_cmpeq_epi64(key, load(line));
    return same & _mm256_shuffle_epi32(same, 0x4E) & load(line + 32);
}

/* Lines are asked for this many words before they are read. */
#define AHEAD 128

TIER static inline unsigned find_eight(const uint8_t *lines, const uint32_t *places, uint32_t *ids, uint32_t *counts,
                                       int prefetches) {
    __m256i values[4];
    for (int i = 0; i < 4; i++) {
        for (int word = 2 * i; prefetches && word < 2 * i + 2; word++) __builtin_prefetch(lines + places[AHEAD + word]);
        __m256i a = match(lines, ids, places, 2 * i), b = match(lines, ids, places, 2 * i + 1);
        values[i] = _mm256_blend_epi32(a, b, 0xF0) | _mm256_permute2x128_si256(a, b, 0x21);
    }
    for (int i = 0; i < 4; i++) store_vec(ids + 8 * i, (vec)values[i] & 0xFFFFFF);
    __m256i lasts = _mm256_unpackhi_epi64(_mm256_unpackhi_epi32(values[0], values[1]),
                                          _mm256_unpackhi_epi32(values[2], values[3]));
    vec found = (vec)_mm256_permutevar8x32_epi32(lasts, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)) >> 24;
    store_vec(counts, found);
    return signs((__m256i)(found == 0));
}

/* In two passes whose steps wait for no earlier one, which is quicker than one pass that does both. */
TIER static void find_values(const tm_lines *cache, const uint8_t *text, const uint32_t *starts, const uint32_t *ends,
                             size_t count, uint32_t *places, uint32_t *ids, uint32_t *counts, uint64_t *missed) {
    const tm_lines lines = *cache;
    const uint8_t *memory = (const uint8_t *)lines.lines;
    size_t at = 0;
    for (; at + 8 <= count; at += 8) place_eight(lines, text, starts + at, ends + at, ids + 4 * at, places + at);
    if (at < count) {
        /* The last eight is filled up with empty words, which no line holds. */
        uint32_t last_starts[8], last_ends[8];
        __m256i inside = (__m256i)below((vec){0, 1, 2, 3, 4, 5, 6, 7}, all(count % 8));
        store_vec(last_starts, (vec)_mm256_maskload_epi32((const int *)starts + at, inside));
        store_vec(last_ends, (vec)_mm256_maskload_epi32((const int *)ends + at, inside));
        place_eight(lines, text, last_starts, last_ends, ids + 4 * at, places + at);
    }
    for (at = 0; at < count && at < AHEAD; at++) __builtin_prefetch(memory + places[at]);
    missed[(count - 1) / 64] = 0;
    for (at = 0; at + AHEAD < count; at += 8)
        ((uint8_t *)missed)[at / 8] = (uint8_t)find_eight(memory, places + at, ids + 4 * at, counts + at, 1);
    for (; at < count; at += 8)
        ((uint8_t *)missed)[at / 8] = (uint8_t)find_eight(memory, places + at, ids + 4 * at, counts + at, 0);
    missed[(count - 1) / 64] &= ~0ULL >> (-count & 63);
}

TIER static void skip_slots(const uint32_t *slots, const uint32_t *tags, uint32_t *places, size_t count) {
    for (size_t i = 0; i < count; i++) {
        vec near = load_vec(slots + places[i]);
        places[i] += _tzcnt_u32(signs((__m256i)((near == TM_NO_ID) | (near >> 22 == tags[i]))) | 256);
    }
}

const tm_word_simd tm_avx2_words = {find_values, skip_slots, rank_groups, plan_merges, make_merges};
#endif
