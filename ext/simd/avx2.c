#include "simd.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,bmi,popcnt")))

AVX2 static inline __m256i load(const void *at) { return _mm256_loadu_si256(at); }

AVX2 static inline __m256i load_twice(const void *at) { return _mm256_broadcastsi128_si256(_mm_loadu_si128(at)); }

AVX2 static inline uint32_t high_bits(__m256i bytes) { return (uint32_t)_mm256_movemask_epi8(bytes); }

AVX2 static void translate(const uint8_t *text, size_t blocks, const uint8_t *table, uint8_t *out, uint64_t *marks) {
    /* A shuffle gives 0 for a negative index, so xoring the differences of the rows up to a byte's own leaves its row. */
    __m256i rows[8] = {load_twice(table)};
    for (int row = 1; row < 8; row++)
        rows[row] = _mm256_xor_si256(load_twice(table + 16 * row), load_twice(table + 16 * row - 16));
    for (size_t half = 0; half < 2 * blocks; half++) {
        __m256i bytes = load(text + 32 * half), index = bytes, mapped = _mm256_shuffle_epi8(rows[0], index);
        for (int row = 1; row < 8; row++) {
            index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
            mapped = _mm256_xor_si256(mapped, _mm256_shuffle_epi8(rows[row], index));
        }
        mapped = _mm256_blendv_epi8(mapped, bytes, bytes);
        _mm256_storeu_si256((void *)(out + 32 * half), mapped);
        tm_store32((uint8_t *)marks + 4 * half, high_bits(_mm256_and_si256(mapped, _mm256_add_epi8(mapped, mapped))));
    }
}

AVX2 static void bit_planes(const uint8_t *bytes, size_t blocks, uint64_t *planes) {
    for (size_t block = 0; block < blocks; block++, bytes += 64, planes += 8) {
        __m256i low = load(bytes), high = load(bytes + 32);
        for (int plane = 7; plane >= 0; plane--) {
            planes[plane] = high_bits(low) | (uint64_t)high_bits(high) << 32;
            low = _mm256_add_epi8(low, low);
            high = _mm256_add_epi8(high, high);
        }
    }
}

AVX2 static size_t bit_positions(const uint64_t *masks, size_t blocks, uint32_t *out) {
    const uint8_t *bytes = (const uint8_t *)masks;
    uint32_t *next = out;
    __m256i base = _mm256_setzero_si256();
    for (size_t block = 0; block < blocks; block++, bytes += 8)
        for (int i = 0; i < 8; i++) {
            size_t bits = bytes[i];
            __m256i positions = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)&tm_set_bits[bits]));
            _mm256_storeu_si256((void *)next, _mm256_add_epi32(base, positions));
            base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
            next += __builtin_popcountll(bits);
        }
    return (size_t)(next - out);
}

AVX2 static size_t find_in_set(const uint8_t *text, size_t size, const uint8_t *set) {
    __m256i low = load_twice(set), high = load_twice(set + 16), nibble = _mm256_set1_epi8(15);
    for (size_t at = 0; at < size; at += 32) {
        __m256i bytes = load(text + at);
        __m256i shared = _mm256_and_si256(_mm256_shuffle_epi8(low, _mm256_and_si256(bytes, nibble)),
                                          _mm256_shuffle_epi8(high, _mm256_and_si256(_mm256_srli_epi16(bytes, 4), nibble)));
        uint32_t found = ~high_bits(_mm256_cmpeq_epi8(shared, _mm256_setzero_si256()));
        if (found) {
            at += _tzcnt_u32(found);
            return at < size ? at : size;
        }
    }
    return size;
}

AVX2 static void row_minima(const uint32_t *keys, const uint32_t *rows, size_t count, size_t width, uint32_t *out) {
    for (size_t row = 0; row < count; row++) {
        const uint32_t *key = keys + rows[row];
        __m256i least = load(key);
        for (size_t i = 8; i < width; i += 8) least = _mm256_min_epu32(least, load(key + i));
        __m128i four = _mm_min_epu32(_mm256_castsi256_si128(least), _mm256_extracti128_si256(least, 1));
        __m128i two = _mm_min_epu32(four, _mm_shuffle_epi32(four, 0x4E));
        out[row] = (uint32_t)_mm_cvtsi128_si32(_mm_min_epu32(two, _mm_shuffle_epi32(two, 0xB1)));
    }
}

AVX2 static size_t narrow_ascii(const uint16_t *units, size_t size, uint8_t *out) {
    size_t at = 0;
    for (; at + 16 <= size; at += 16) {
        __m256i wide = _mm256_min_epu16(load(units + at), _mm256_set1_epi16(128));
        __m128i bytes = _mm_packus_epi16(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
        _mm_storeu_si128((void *)(out + at), bytes);
        uint32_t others = (uint32_t)_mm_movemask_epi8(bytes);
        if (others) return at + _tzcnt_u32(others);
    }
    return at;
}

const tm_simd tm_avx2 = {
    "avx2", translate, bit_planes, bit_positions, find_in_set, row_minima, narrow_ascii,
};
#endif
