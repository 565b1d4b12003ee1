#include "simd.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,bmi,popcnt")))

AVX2 static inline __m256i load(const void *at) { return _mm256_loadu_si256(at); }

AVX2 static inline __m256i load_twice(const void *at) { return _mm256_broadcastsi128_si256(_mm_loadu_si128(at)); }

AVX2 static inline uint32_t high_bits(__m256i bytes) { return (uint32_t)_mm256_movemask_epi8(bytes); }

AVX2 static inline uint32_t in_set(__m256i bytes, __m256i low, __m256i high) {
    __m256i nibble = _mm256_set1_epi8(15);
    __m256i shared = _mm256_shuffle_epi8(low, bytes & nibble) & _mm256_shuffle_epi8(high, _mm256_srli_epi16(bytes, 4) & nibble);
    return ~high_bits(_mm256_cmpeq_epi8(shared, _mm256_setzero_si256()));
}

AVX2 static void translate(const uint8_t *text, size_t blocks, const uint8_t *table, const uint8_t *set, uint8_t *out,
                           uint64_t *marks) {
    /* A shuffle gives 0 for a negative index, so xoring the differences of the rows up to a byte's own leaves its row. */
    __m256i rows[8] = {load_twice(table)}, low = load_twice(set), high = load_twice(set + 16);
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
        tm_store32((uint8_t *)marks + 4 * half, set == tm_leads ? high_bits(mapped & _mm256_add_epi8(mapped, mapped)) : in_set(mapped, low, high));
    }
}

AVX2 static void bit_planes(const uint8_t *bytes, size_t blocks, uint64_t *planes) {
    for (size_t block = 0; block < blocks; block++, bytes += 64, planes += 8) {
        __m256i low = load(bytes), high = load(bytes + 32);
        /* Or the compiler would join the halves before it stores them, which is slower. */
        volatile uint32_t *halves = (uint32_t *)planes;
        for (int plane = 7; plane >= 0; plane--) {
            halves[2 * plane] = high_bits(low), halves[2 * plane + 1] = high_bits(high);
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
    __m256i low = load_twice(set), high = load_twice(set + 16);
    for (size_t at = 0; at < size; at += 32) {
        uint32_t found = in_set(load(text + at), low, high);
        if (found) {
            at += _tzcnt_u32(found);
            return at < size ? at : size;
        }
    }
    return size;
}

AVX2 static inline __m256i lanes(int value) { return _mm256_set1_epi32(value); }

AVX2 static inline uint8_t *pack_four(__m128i encoded, size_t lengths, uint8_t *out) {
    _mm_storeu_si128((void *)out, _mm_shuffle_epi8(encoded, _mm_loadu_si128((const void *)tm_pack_utf8[lengths])));
    return out + 4 + __builtin_popcountll(lengths);
}

AVX2 static inline uint8_t *encode_eight(__m128i chars, uint8_t *out) {
    __m256i c = _mm256_cvtepu16_epi32(chars);
    __m256i second = _mm256_cmpgt_epi32(c, lanes(0x7F)), third = _mm256_cmpgt_epi32(c, lanes(0x7FF));
    __m256i spread = _mm256_or_si256(_mm256_and_si256(_mm256_slli_epi32(c, 2), lanes(0x3F00)),
                                     _mm256_and_si256(_mm256_slli_epi32(c, 16), lanes(0x3F0000)));
    __m256i three = _mm256_or_si256(_mm256_or_si256(spread, _mm256_srli_epi32(c, 12)), lanes(0x8080E0));
    __m256i two = _mm256_or_si256(_mm256_srli_epi32(spread, 8), lanes(0x80C0));
    __m256i encoded = _mm256_blendv_epi8(_mm256_blendv_epi8(c, two, second), three, third);
    size_t seconds = (size_t)_mm256_movemask_ps(_mm256_castsi256_ps(second));
    size_t thirds = (size_t)_mm256_movemask_ps(_mm256_castsi256_ps(third));
    out = pack_four(_mm256_castsi256_si128(encoded), (seconds & 15) | (thirds & 15) << 4, out);
    return pack_four(_mm256_extracti128_si256(encoded, 1), seconds >> 4 | (thirds & 0xF0), out);
}

AVX2 static uint8_t *encode_bmp(const uint16_t *chars, size_t groups, uint8_t *out) {
    __m256i surrogates = _mm256_setzero_si256();
    for (size_t group = 0; group < groups; group++) {
        __m256i all = load(chars + 16 * group);
        __m128i low = _mm256_castsi256_si128(all), high = _mm256_extracti128_si256(all, 1);
        if (_mm256_testz_si256(all, _mm256_set1_epi16(~0x7F))) {
            _mm_storeu_si128((void *)out, _mm_packus_epi16(low, high));
            out += 16;
        } else {
            surrogates = _mm256_or_si256(surrogates, _mm256_cmpeq_epi16(_mm256_srli_epi16(all, 11), _mm256_set1_epi16(0x1B)));
            out = encode_eight(high, encode_eight(low, out));
        }
    }
    return high_bits(surrogates) ? NULL : out;
}

AVX2 static inline __m256i halves(int value) { return _mm256_set1_epi16((short)value); }

AVX2 static inline __m256i widen(const uint8_t *at) { return _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)at)); }

AVX2 static inline uint16_t *keep_lanes(__m128i chars, size_t kept, uint16_t *out) {
    __m128i lane = _mm_cvtepu8_epi16(_mm_loadl_epi64((const void *)&tm_set_bits[kept]));
    __m128i bytes = _mm_add_epi16(_mm_mullo_epi16(lane, _mm_set1_epi16(0x0202)), _mm_set1_epi16(0x0100));
    _mm_storeu_si128((void *)out, _mm_shuffle_epi8(chars, bytes));
    return out + __builtin_popcountll(kept);
}

/* Decodes at every byte as if a character started there, and keeps the lanes where one does. */
AVX2 static size_t decode_bmp(const uint8_t *text, size_t size, uint16_t *out) {
    uint16_t *next = out;
    __m256i broken = _mm256_setzero_si256();
    size_t at = 0;
    if (size && (text[0] & 0xC0) == 0x80) return TM_NOT_BMP;
    for (; at < size; at += 16) {
        __m128i bytes = _mm_loadu_si128((const void *)(text + at));
        __m256i first = _mm256_cvtepu8_epi16(bytes);
        if (!(high_bits(load(text + at)) & 0x1FFFF)) {
            _mm256_storeu_si256((void *)next, first);
            next += 16;
            continue;
        }
        __m256i second = _mm256_xor_si256(widen(text + at + 1), halves(0x80));
        __m256i third = _mm256_xor_si256(widen(text + at + 2), halves(0x80));
        __m256i fourth = _mm256_xor_si256(widen(text + at + 3), halves(0x80));
        __m256i ascii = _mm256_cmpgt_epi16(halves(0x80), first), lead = _mm256_cmpgt_epi16(first, halves(0xBF));
        __m256i long_lead = _mm256_cmpgt_epi16(first, halves(0xDF));
        __m256i two = _mm256_or_si256(_mm256_slli_epi16(_mm256_and_si256(first, halves(31)), 6), second);
        __m256i chars = _mm256_blendv_epi8(_mm256_blendv_epi8(first, two, lead),
                                           _mm256_or_si256(_mm256_slli_epi16(two, 6), third), long_lead);

        /* A character has exactly its own continuation bytes, is no surrogate, and has no shorter form. */
        __m256i has_second = _mm256_cmpgt_epi16(halves(64), second);
        __m256i has_third = _mm256_cmpgt_epi16(halves(64), third), top = _mm256_srli_epi16(two, 5);
        __m256i wrong_two = _mm256_xor_si256(has_third, long_lead) | _mm256_cmpgt_epi16(halves(0xC2), first);
        __m256i wrong_three = _mm256_cmpgt_epi16(halves(64), fourth) | _mm256_cmpgt_epi16(first, halves(0xEF)) |
                              _mm256_cmpeq_epi16(top, halves(0)) | _mm256_cmpeq_epi16(top, halves(0x1B));
        broken |= (ascii & has_second) | (lead & (~has_second | wrong_two)) | (long_lead & wrong_three);

        size_t starts = (size_t)_mm_movemask_epi8(_mm_cmpgt_epi8(bytes, _mm_set1_epi8(-65)));
        next = keep_lanes(_mm256_castsi256_si128(chars), starts & 255, next);
        next = keep_lanes(_mm256_extracti128_si256(chars, 1), starts >> 8, next);
    }
    return high_bits(broken) ? TM_NOT_BMP : (size_t)(next - out) - (at - size);
}

AVX2 static inline __m256i equal(__m256i bytes, char byte) { return _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(byte)); }

AVX2 static inline uint8_t *keep_bytes(__m128i bytes, size_t kept, uint8_t *out) {
    _mm_storel_epi64((void *)out, _mm_shuffle_epi8(bytes, _mm_loadl_epi64((const void *)&tm_set_bits[kept])));
    return out + __builtin_popcountll(kept);
}

/* Puts the meaning of \n, \t or \" in its backslash's place, and drops the byte after. No branch depends on them. */
AVX2 static size_t unescape(const uint8_t *text, uint8_t **out) {
    /* By a letter's low four bits. */
    __m256i letters = load_twice("\1\0\"\0t\0\0\0\0\0\0\0\0\0n"), meanings = load_twice("\0\0\"\0\t\0\0\0\0\0\0\0\0\0\n");
    uint8_t *next = *out;
    uint64_t dropped = 0;
    for (size_t at = 0;; at += 32) {
        __m256i bytes = load(text + at), after = load(text + at + 1), slashes = equal(bytes, '\\');
        __m256i known = _mm256_cmpeq_epi8(_mm256_shuffle_epi8(letters, after), after);
        __m256i controls = equal(bytes & _mm256_set1_epi8(~31), 0);
        dropped = (uint64_t)high_bits(slashes) << 1 | dropped >> 32;
        uint32_t stops = high_bits(controls | (slashes & ~known)) | (high_bits(equal(bytes, '"')) & ~(uint32_t)dropped);
        uint32_t kept = ~(uint32_t)dropped & (stops - 1) & ~stops;
        bytes = _mm256_blendv_epi8(bytes, _mm256_shuffle_epi8(meanings, after), slashes);
        __m128i low = _mm256_castsi256_si128(bytes), high = _mm256_extracti128_si256(bytes, 1);
        next = keep_bytes(_mm_srli_si128(low, 8), kept >> 8 & 255, keep_bytes(low, kept & 255, next));
        next = keep_bytes(_mm_srli_si128(high, 8), kept >> 24, keep_bytes(high, kept >> 16 & 255, next));
        if (stops) return *out = next, at + _tzcnt_u32(stops);
    }
}

/* From pairs of digits in 16 bits, the text of four ids without their leading zeros, and how many those were. */
AVX2 static inline void spell_four(__m256i pairs, uint64_t *texts, uint64_t *zeros) {
    __m256i tens = _mm256_mulhi_epu16(pairs, halves(6554));
    __m256i digits = _mm256_sub_epi16(_mm256_slli_epi16(pairs, 8), _mm256_mullo_epi16(tens, halves(2559)));
    /* Subtracting one borrows through the leading zeros, but never through the last digit. */
    __m256i borrowed = _mm256_sub_epi64(digits | _mm256_set1_epi64x(1LL << 48), _mm256_set1_epi64x(1));
    __m256i count = _mm256_sad_epu8(_mm256_srli_epi16(borrowed, 7) & _mm256_set1_epi8(1), _mm256_setzero_si256());
    __m256i text = digits | _mm256_set1_epi64x(0x2C30303030303030);
    _mm256_storeu_si256((void *)texts, _mm256_srlv_epi64(text, _mm256_slli_epi64(count, 3)));
    _mm256_storeu_si256((void *)zeros, count);
}

/* An id times ten has eight digits, and the last becomes its comma. */
AVX2 static size_t write_ids(const uint32_t *ids, size_t count, uint8_t **out) {
    uint8_t *next = *out;
    size_t at = 0;
    for (; at + 32 <= count; at += 32) {
        uint64_t texts[32], zeros[32];
        __m256i any = load(ids + at) | load(ids + at + 8) | load(ids + at + 16) | load(ids + at + 24);
        /* Below this, a float divides exactly. */
        if (!_mm256_testz_si256(any, lanes(-(1 << 21)))) break;
        for (int i = 0; i < 32; i += 8) {
            __m256i id = _mm256_permute4x64_epi64(load(ids + at + i), 0xD8);
            __m256i high = _mm256_cvttps_epi32((_mm256_cvtepi32_ps(id) + 0.5f) * 0.001f);
            __m256i low = _mm256_sub_epi32(id, _mm256_madd_epi16(high, lanes(1000)));
            __m256i fours = high | _mm256_slli_epi32(_mm256_mullo_epi16(low, lanes(10)), 16);
            __m256i first = _mm256_srli_epi16(_mm256_mulhi_epu16(fours, halves(5243)), 3);
            __m256i second = _mm256_sub_epi16(fours, _mm256_mullo_epi16(first, halves(100)));
            spell_four(_mm256_unpacklo_epi16(first, second), texts + i, zeros + i);
            spell_four(_mm256_unpackhi_epi16(first, second), texts + i + 4, zeros + i + 4);
        }
        /* Or the compiler would take each out of its register, which is slower. */
        __asm__("" : "+m"(texts), "+m"(zeros));
#pragma GCC unroll 32
        for (int i = 0; i < 32; i++) tm_store64(next + 8 * i, texts[i]), next -= zeros[i];
        next += 8 * 32;
    }
    return *out = next, at;
}

const tm_simd tm_avx2 = {
    "avx2", translate, bit_planes, bit_positions, find_in_set, &tm_avx2_words, encode_bmp, decode_bmp,
    unescape, write_ids,
};
#endif
