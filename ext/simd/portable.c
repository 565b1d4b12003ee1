#include "simd.h"

/* Gathers bit 0 of each of eight bytes. */
static inline uint64_t low_bits(uint64_t bytes) {
    return (bytes & 0x0101010101010101) * 0x0102040810204080 >> 56;
}

static void translate(const uint8_t *text, size_t blocks, const uint8_t *table, uint8_t *out, uint64_t *marks) {
    for (size_t block = 0; block < blocks; block++, text += 64, out += 64) {
        for (int i = 0; i < 64; i++) out[i] = text[i] < 128 ? table[text[i]] : text[i];
        marks[block] = 0;
        for (int i = 0; i < 64; i += 8) {
            uint64_t bytes = tm_load64(out + i);
            marks[block] |= low_bits(bytes >> 7 & bytes >> 6) << i;
        }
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
    while (at < size && !(set[text[at] & 15] & set[16 + (text[at] >> 4)])) at++;
    return at;
}

static void row_minima(const uint32_t *keys, const uint32_t *rows, size_t count, size_t width, uint32_t *out) {
    for (size_t row = 0; row < count; row++) {
        const uint32_t *key = keys + rows[row];
        uint32_t least = key[0];
        for (size_t i = 1; i < width; i++) least = key[i] < least ? key[i] : least;
        out[row] = least;
    }
}

void tm_place_keys(const uint8_t *text, const uint32_t *starts, const uint32_t *ends, size_t count,
                   uint32_t mask, uint32_t salt, tm_key *keys, uint32_t *places) {
    const uint64_t mix = 0x9E3779B97F4A7C15;
    for (size_t i = 0; i < count; i++) {
        tm_key key = keys[i] = tm_key_of(text + starts[i], ends[i] - starts[i]);
        places[i] = ((uint32_t)((key.low + key.high * mix) * mix >> 40) ^ salt) & mask;
    }
}

size_t tm_join_values(const tm_line *lines, const tm_key *keys, const uint32_t *places, size_t count,
                      uint32_t *out, uint32_t *gaps) {
    size_t missed = 0;
    uint32_t gap = gaps[0];
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch((const uint8_t *)lines + places[i + TM_KEY_RUN]);
        const tm_line *line = (const void *)((const uint8_t *)lines + places[i]);
        size_t way = ((line->keys[0].low ^ keys[i].low) | (line->keys[0].high ^ keys[i].high)) != 0;
        uint32_t found = ((line->keys[way].low ^ keys[i].low) | (line->keys[way].high ^ keys[i].high)) == 0;
        uint32_t last = line->values[way][3], length = last >> 24 & -found, *next = out + (uint16_t)gap;
        memcpy(next, line->values[way], 16);
        next[3] = last & 0xFFFFFF;
        gaps[missed] = gap;
        missed += length == 0;
        gap += length + 0x10000;
    }
    gaps[missed] = gap;
    return missed;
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
    "portable", translate, bit_planes, bit_positions, find_in_set, row_minima,
    tm_place_keys, tm_join_values, encode_bmp, decode_bmp,
};
