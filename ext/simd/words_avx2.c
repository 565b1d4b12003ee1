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

/* Eight words' keys, word i beside word i + 4. */
typedef struct {
    __m256i pairs[4];
} eight_keys;

TIER static inline __m256i two_keys(const uint8_t *text, const uint32_t *starts, __m256i last_bytes) {
    const __m256i places = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    __m256i bytes = _mm256_loadu2_m128i((const void *)(text + starts[4]), (const void *)(text + starts[0]));
    return bytes | _mm256_cmpgt_epi8(places, last_bytes);
}

TIER static inline void place_eight(tm_lines lines, const uint8_t *text, const uint32_t *starts, const uint32_t *ends,
                                    eight_keys *keys, uint32_t *places) {
    const vec mix = {0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F, 0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F};
    vec lasts = load_vec(ends) - load_vec(starts) - 1;
    __m256i spread = _mm256_shuffle_epi8((__m256i)(lasts | below(all(15), lasts)),
                                         (__m256i)((vec){0, 4, 8, 12, 0, 4, 8, 12} * 0x01010101));
    __m256i a = keys->pairs[0] = two_keys(text, starts, _mm256_shuffle_epi32(spread, 0x00));
    __m256i b = keys->pairs[1] = two_keys(text, starts + 1, _mm256_shuffle_epi32(spread, 0x55));
    __m256i c = keys->pairs[2] = two_keys(text, starts + 2, _mm256_shuffle_epi32(spread, 0xAA));
    __m256i d = keys->pairs[3] = two_keys(text, starts + 3, _mm256_shuffle_epi32(spread, 0xFF));
    vec hashes = (vec)_mm256_hadd_epi32(_mm256_hadd_epi32((__m256i)((vec)a * mix), (__m256i)((vec)b * mix)),
                                        _mm256_hadd_epi32((__m256i)((vec)c * mix), (__m256i)((vec)d * mix)));
    hashes = (hashes ^ hashes >> 16) * 0x2C1B3C6D;
    store_vec(places, (hashes >> 8 ^ lines.salt) & lines.mask);
    TM_READ_BACK(places, 8);
    for (int i = 0; i < 8; i++) __builtin_prefetch((const uint8_t *)lines.lines + places[i]);
}

TIER static inline size_t join_eight(const uint8_t *lines, const eight_keys *keys, const uint32_t *places, uint32_t *ids,
                                     uint32_t *id_starts, size_t at) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) {
        const uint8_t *line = lines + places[i];
        __m256i key = _mm256_broadcastsi128_si256(_mm_load_si128((const __m128i *)&keys->pairs[i % 4] + i / 4));
        __m256i same = _mm256_cmpeq_epi64(key, load(line));
        __m256i values = same & _mm256_shuffle_epi32(same, 0x4E) & load(line + 32);
        __m128i value = _mm_max_epu32(_mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1));
        _mm_storeu_si128((void *)(ids + at), _mm_and_si128(value, _mm_set1_epi32(0xFFFFFF)));
        id_starts[i] = (uint32_t)at;
        at += (uint8_t)_mm_extract_epi8(value, 15);
    }
    return at;
}

/* Placing stays this many eights ahead of joining, so that their lines have come by then. */
#ifndef AHEAD
#define AHEAD 15
#endif

TIER static void join_values(const tm_lines *cache, const uint8_t *text, const uint32_t *starts, const uint32_t *ends,
                             size_t count, uint32_t *places, uint32_t *ids, uint32_t *id_starts, uint64_t *missed) {
    const tm_lines lines = *cache;
    eight_keys keys[AHEAD + 1];
    uint32_t last_starts[8], last_ends[8];
    size_t eights = (count + 7) / 8, whole = count / 8, ahead = eights < AHEAD ? eights : AHEAD, at = 0;
    /* The last eight is filled up with empty words, which no line holds. */
    __m256i inside = (__m256i)below((vec){0, 1, 2, 3, 4, 5, 6, 7}, all(count % 8));
    store_vec(last_starts, (vec)_mm256_maskload_epi32((const int *)starts + 8 * whole, inside));
    store_vec(last_ends, (vec)_mm256_maskload_epi32((const int *)ends + 8 * whole, inside));
    for (size_t step = 0; step < eights + ahead; step++) {
        if (step < eights)
            place_eight(lines, text, step < whole ? starts + 8 * step : last_starts,
                        step < whole ? ends + 8 * step : last_ends, &keys[step % (AHEAD + 1)], places + 8 * step);
        if (step >= ahead) {
            size_t eight = step - ahead;
            at = join_eight((const uint8_t *)lines.lines, &keys[eight % (AHEAD + 1)], places + 8 * eight, ids,
                            id_starts + 8 * eight, at);
        }
    }
    id_starts[8 * eights] = (uint32_t)at;
    missed[(count - 1) / 64] = 0;
    for (size_t eight = 0; eight < eights; eight++)
        ((uint8_t *)missed)[eight] =
            (uint8_t)signs(_mm256_cmpeq_epi32(load(id_starts + 8 * eight), load(id_starts + 8 * eight + 1)));
    missed[(count - 1) / 64] &= ~0ULL >> (-count & 63);
}

TIER static void skip_slots(const uint32_t *slots, const uint32_t *tags, uint32_t *places, size_t count) {
    for (size_t i = 0; i < count; i++) {
        vec near = load_vec(slots + places[i]);
        places[i] += _tzcnt_u32(signs((__m256i)((near == TM_NO_ID) | (near >> 22 == tags[i]))) | 256);
    }
}

const tm_word_simd tm_avx2_words = {join_values, skip_slots, rank_groups, plan_merges, make_merges};
#endif
