#include "simd.h"

const tm_simd *tm_in_use;
uint64_t tm_set_bits[256];
uint8_t tm_pack_utf8[256][16];
uint8_t tm_padding[32] = {[16 ... 31] = 0xFF};
uint8_t tm_leads[32] = {[0 ... 15] = 1, [28 ... 31] = 1};

static void fill_tables(void) {
    for (int value = 0; value < 256; value++) {
        uint64_t positions = 0;
        for (int bit = 7; bit >= 0; bit--)
            if (value >> bit & 1) positions = positions << 8 | (uint64_t)bit;
        tm_set_bits[value] = positions;

        uint8_t *next = tm_pack_utf8[value];
        for (int lane = 0; lane < 4; lane++)
            for (int byte = 0; byte <= (value >> lane & 1) + (value >> (4 + lane) & 1); byte++)
                *next++ = (uint8_t)(4 * lane + byte);
    }
}

const tm_simd *tm_tier(size_t index) {
    if (!tm_set_bits[255]) fill_tables();
    const tm_simd *tiers[2];
    size_t count = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi")) tiers[count++] = &tm_avx2;
#elif defined(__aarch64__)
    tiers[count++] = &tm_neon;
#endif
    tiers[count++] = &tm_portable;
    return index < count ? tiers[index] : NULL;
}
