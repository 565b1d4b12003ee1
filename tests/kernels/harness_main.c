/* With no argument, splits its input. With one, checks the best tier's primitives against the portable ones. */
#include <stdio.h>
#include <stdlib.h>

#include "simd.h"

void split_input(void);

#define CHECK(condition) \
    if (!(condition)) return printf("round %d: %s\n", round, #condition), 1

/* Lines hold one word in each way, and one that differs from a third only in one bit. */
static int check_lines(const tm_simd *tier) {
    for (int round = 0; round < 2000; round++) {
        uint8_t text[128];
        uint32_t starts[4] = {0, 20, 40, 60}, ends[4], places[4 + TM_KEY_RUN] = {0}, out[20], gaps[5] = {0};
        tm_key keys[4];
        tm_line lines[2] = {0};
        for (int i = 0; i < 128; i++) text[i] = (uint8_t)(i % 20 ? rand() % 0xF5 : i);
        for (int i = 0; i < 4; i++) ends[i] = starts[i] + (i < 3 ? 1 + rand() % 16 : 17 + rand() % 40);
        tier->place_keys(text, starts, ends, 4, sizeof(tm_line), (uint32_t)round, keys, places);
        for (int i = 0; i < 4; i++) {
            uint8_t key[16];
            memset(key, 0xFF, 16);
            memcpy(key, text + starts[i], i < 3 ? ends[i] - starts[i] : 0);
            CHECK(!memcmp(key, keys + i, 16) && places[i] % sizeof(tm_line) == 0 && places[i] < sizeof lines);
        }

        uint32_t count = 1 + round % 4, values[2][4] = {{1, 2, 3, 4 | count << 24}, {5, 6, 7, 8 | 4 << 24}};
        lines[0].keys[0] = keys[0], lines[0].keys[1] = keys[2], lines[1].keys[round % 2] = keys[1];
        ((uint8_t *)&lines[1].keys[round % 2])[round % 16] ^= 1;
        memcpy(lines[0].values, values, sizeof values), memcpy(lines[1].values, values, sizeof values);
        places[0] = places[2] = places[3] = 0, places[1] = sizeof(tm_line);
        CHECK(tier->join_values(lines, keys, places, 4, out, gaps) == 2);
        CHECK(gaps[0] == (1 << 16 | count) && gaps[1] == (3 << 16 | (count + 4)) && gaps[2] == (4 << 16 | (count + 4)));
        for (uint32_t i = 0; i < count + 4; i++) CHECK(out[i] == (i < count ? i + 1 : i - count + 5));
    }
    return 0;
}

static int check_primitives(const tm_simd *best, const tm_simd *plain) {
    static const uint16_t ranges[][2] = {{0, 0x80}, {0x7E, 4}, {0x80, 0x780}, {0x7FE, 4}, {0xD7F0, 17}, {0xDFFF, 0x2001}};
    for (int round = 0; round < 20000; round++) {
        _Alignas(8) uint8_t bytes[512] = {0}, table[128], out[2][512];
        uint64_t masks[2][32];
        uint32_t keys[512], numbers[2][264], rows[3] = {0, 8, 200};
        uint16_t chars[64], back[320];
        for (int i = 0; i < 256; i++) bytes[i] = (uint8_t)rand(), table[i / 2] = (uint8_t)rand();
        for (int i = 0; i < 512; i++) keys[i] = (uint32_t)rand() * 3;

        best->translate(bytes, 4, table, out[0], masks[0]), plain->translate(bytes, 4, table, out[1], masks[1]);
        CHECK(!memcmp(out[0], out[1], 256) && !memcmp(masks[0], masks[1], 32));
        best->bit_planes(bytes, 4, masks[0]), plain->bit_planes(bytes, 4, masks[1]);
        CHECK(!memcmp(masks[0], masks[1], sizeof masks[0]));
        size_t count = best->bit_positions(masks[0], 4, numbers[0]);
        CHECK(count == plain->bit_positions(masks[0], 4, numbers[1]) && !memcmp(numbers[0], numbers[1], 4 * count));
        best->row_minima(keys, rows, 3, 8u << round % 6, numbers[0]);
        plain->row_minima(keys, rows, 3, 8u << round % 6, numbers[1]);
        CHECK(!memcmp(numbers[0], numbers[1], 12));
        for (int i = 0; i < 32; i++) table[i] = rand() % 4 ? 0 : (uint8_t)(1 << rand() % 2);
        CHECK(best->find_in_set(bytes, round % 257, table) == plain->find_in_set(bytes, round % 257, table));

        for (int i = 0, rarity = 1 + rand() % 40; i < 64; i++) {
            const uint16_t *range = ranges[rand() % rarity ? 0 : rand() % 6];
            chars[i] = (uint16_t)(range[0] + rand() % range[1]);
        }
        uint8_t *end = best->encode_bmp(chars, 4, out[0]), *plain_end = plain->encode_bmp(chars, 4, out[1]);
        CHECK(!end == !plain_end);
        if (!end) continue;
        size_t size = (size_t)(end - out[0]);
        CHECK(size == (size_t)(plain_end - out[1]) && !memcmp(out[0], out[1], size));
        memset(end, 0, 64);
        CHECK(best->decode_bmp(out[0], size, back) == 64 && !memcmp(back, chars, sizeof chars));

        /* Whatever it accepts of damaged text must encode to the same bytes again. */
        for (int i = 0; i < 40; i++) {
            memcpy(bytes, out[0], size + 64);
            bytes[(size_t)rand() % size] = (uint8_t)(rand() | (i & 1) << 7);
            count = best->decode_bmp(bytes, size, back);
            if (count == TM_NOT_BMP) continue;
            memset(back + count, 0, 32);
            CHECK(plain->encode_bmp(back, count / 16 + 1, out[1]) == out[1] + size + 16 - count % 16);
            CHECK(!memcmp(bytes, out[1], size));
        }
    }
    return puts(best->name), 0;
}

int main(int count, char **arguments) {
    (void)arguments;
    if (count > 1)
        return check_lines(tm_tier(0)) || check_lines(&tm_portable) || check_primitives(tm_tier(0), &tm_portable);
    split_input();
    return 0;
}
