#include "simd.h"

uint64_t tm_set_bits[256];

const tm_simd *tm_tier(size_t index) {
    for (int value = 0; value < 256; value++) {
        uint64_t positions = 0;
        for (int bit = 7; bit >= 0; bit--)
            if (value >> bit & 1) positions = positions << 8 | (uint64_t)bit;
        tm_set_bits[value] = positions;
    }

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
