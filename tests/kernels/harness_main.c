/* With no argument, splits its input. With one, checks the best tier's primitives against the portable ones. */
#include <stdio.h>
#include <stdlib.h>

#include "simd.h"

void split_input(void);

#define CHECK(condition) \
    if (!(condition)) return printf("round %d: %s\n", round, #condition), 1

/* Every third word is in its line, and the next differs from an entry only in one bit or is too long. */
static int check_lines(const tm_word_simd *tier) {
    for (int round = 0; round < 500; round++) {
        static tm_line lines[4096];
        uint8_t text[100 * 64];
        uint32_t starts[100], ends[100], places[108], ids[440], counts[108], lengths[100] = {0};
        uint64_t missed[2], held[2] = {0};
        size_t count = 1 + round % 100;
        tm_lines cache = {lines, sizeof lines - sizeof *lines, round * sizeof *lines};
        memset(lines, 0, sizeof lines);
        for (size_t i = 0; i < sizeof text; i++) text[i] = (uint8_t)(i % 64 ? rand() % 0xF5 : i / 64);
        for (size_t i = 0; i < count; i++) starts[i] = 64 * i, ends[i] = 64 * i + 1 + rand() % (i % 3 ? 40 : 16);
        tier->find_values(&cache, text, starts, ends, count, places, ids, counts, missed);
        for (size_t i = 0; i < count; i++) {
            CHECK(places[i] % sizeof *lines == 0 && places[i] < sizeof lines && counts[i] == 0);
            tm_line *line = lines + places[i] / sizeof *lines;
            uint32_t way = rand() % 2, length = 1 + rand() % 4, value[4] = {i, 2, 3, 4 | length << 24};
            if (line->values[way][3] || ends[i] - starts[i] > 16) continue;
            line->keys[way] = tm_key_of(text + starts[i], ends[i] - starts[i]);
            memcpy(line->values[way], value, sizeof value);
            if (i % 3) ((uint8_t *)&line->keys[way])[1 + rand() % 15] ^= 1;
            else held[i / 64] |= 1ULL << i % 64, lengths[i] = length;
        }
        tier->find_values(&cache, text, starts, ends, count, places, ids, counts, missed);
        for (uint32_t i = 0; i < count; i++)
            CHECK(counts[i] == lengths[i] && !memcmp(ids + 4 * i, (uint32_t[]){i, 2, 3, 4}, 4 * lengths[i]));
        for (size_t i = 0; i < (count + 63) / 64 * 64; i++)
            CHECK((missed[i / 64] >> i % 64 & 1) == (i < count && !(held[i / 64] >> i % 64 & 1)));
    }
    return 0;
}

static int check_primitives(const tm_simd *best, const tm_simd *plain) {
    static const uint16_t ranges[][2] = {{0, 0x80}, {0x7E, 4}, {0x80, 0x780}, {0x7FE, 4}, {0xD7F0, 17}, {0xDFFF, 0x2001}};
    for (int round = 0; round < 20000; round++) {
        _Alignas(8) uint8_t bytes[512] = {0}, table[128], out[2][512];
        uint64_t masks[2][32];
        uint32_t numbers[2][264];
        uint16_t chars[64], back[320];
        for (int i = 0; i < 256; i++) bytes[i] = (uint8_t)rand(), table[i / 2] = (uint8_t)rand();

        uint8_t some_leads[32] = {[28] = 1, 2, 4, 8};
        for (int i = 0; i < 16; i++) some_leads[i] = (uint8_t)rand();
        const uint8_t *set = round % 2 ? tm_leads : some_leads;
        best->translate(bytes, 4, table, set, out[0], masks[0]), plain->translate(bytes, 4, table, set, out[1], masks[1]);
        CHECK(!memcmp(out[0], out[1], 256) && !memcmp(masks[0], masks[1], 32));
        best->bit_planes(bytes, 4, masks[0]), plain->bit_planes(bytes, 4, masks[1]);
        CHECK(!memcmp(masks[0], masks[1], sizeof masks[0]));
        size_t count = best->bit_positions(masks[0], 4, numbers[0]);
        CHECK(count == plain->bit_positions(masks[0], 4, numbers[1]) && !memcmp(numbers[0], numbers[1], 4 * count));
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
        return check_lines(tm_tier(0)->words) || check_lines(tm_portable.words) || check_primitives(tm_tier(0), &tm_portable);
    split_input();
    return 0;
}
