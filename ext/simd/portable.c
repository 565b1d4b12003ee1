#include "simd.h"

/* Gathers bit 0 of each of eight bytes. */
static inline uint64_t low_bits(uint64_t bytes) {
    return (bytes & 0x0101010101010101) * 0x0102040810204080 >> 56;
}

static inline int in_set(uint8_t byte, const uint8_t *set) { return (set[byte & 15] & set[16 + (byte >> 4)]) != 0; }

static void translate(const uint8_t *text, size_t blocks, const uint8_t *table, const uint8_t *set, uint8_t *out,
                      uint64_t *marks) {
    for (size_t block = 0; block < blocks; block++, text += 64, out += 64) {
        for (int i = 0; i < 64; i++) out[i] = text[i] < 128 ? table[text[i]] : text[i];
        marks[block] = 0;
        for (int i = 0; i < 64; i += 8) {
            uint64_t bytes = tm_load64(out + i);
            marks[block] |= low_bits(bytes >> 7 & bytes >> 6) << i;
        }
        for (uint64_t left = set == tm_leads ? 0 : marks[block]; left; left &= left - 1)
            marks[block] ^= (uint64_t)!in_set(out[__builtin_ctzll(left)], set) << __builtin_ctzll(left);
    }
}

static void bit_planes(const uint8_t *bytes, size_t blocks, uint64_t *planes) {
    for (size_t block = 0; block < blocks; block++, bytes += 64)
        for (int plane = 0; plane < 8; plane++) {
            uint64_t mask = 0;
            for (int i = 0; i < 64; i += 8) mask |= low_bits(tm_load64(bytes + i) >> plane) << i;
            *planes++ = mask;
        }
}

static size_t bit_positions(const uint64_t *masks, size_t blocks, uint32_t *out) {
    size_t count = 0;
    for (size_t block = 0; block < blocks; block++)
        for (uint64_t mask = masks[block]; mask; mask &= mask - 1)
            out[count++] = (uint32_t)(block * 64 + __builtin_ctzll(mask));
    return count;
}

static size_t find_in_set(const uint8_t *text, size_t size, const uint8_t *set) {
    size_t at = 0;
    while (at < size && !in_set(text[at], set)) at++;
    return at;
}

static uint8_t *encode_bmp(const uint16_t *chars, size_t groups, uint8_t *out) {
    for (size_t i = 0; i < 16 * groups; i++) {
        if ((chars[i] & 0xF800) == 0xD800) return NULL;
        out += tm_write_char(out, chars[i]);
    }
    return out;
}

static size_t decode_bmp(const uint8_t *text, size_t size, uint16_t *out) {
    (void)text, (void)size, (void)out;
    return TM_NOT_BMP;
}

const tm_simd tm_portable = {
    "portable", translate, bit_planes, bit_positions, find_in_set, &tm_portable_words, encode_bmp, decode_bmp,
    tm_unescape_none, tm_write_no_ids,
};
