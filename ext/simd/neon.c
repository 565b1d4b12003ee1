#include "simd.h"

#if defined(__aarch64__)
#include <arm_neon.h>

/* The mask of the bytes in a block that have all of `bits`. */
static inline uint64_t having(uint8x16x4_t block, uint8_t bits) {
    const uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)), wanted = vdupq_n_u8(bits);
    for (int i = 0; i < 4; i++) block.val[i] = vandq_u8(vceqq_u8(vandq_u8(block.val[i], wanted), wanted), weights);
    uint8x16_t sums = vpaddq_u8(vpaddq_u8(block.val[0], block.val[1]), vpaddq_u8(block.val[2], block.val[3]));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}

/* Four bits for each byte of a comparison. */
static inline uint64_t nibbles(uint8x16_t compared) {
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(compared), 4)), 0);
}

static void translate(const uint8_t *text, size_t blocks, const uint8_t *table, uint8_t *out, uint64_t *marks) {
    const uint8x16x4_t low = vld1q_u8_x4(table), high = vld1q_u8_x4(table + 64);
    for (size_t block = 0; block < blocks; block++, text += 64, out += 64) {
        uint8x16x4_t bytes = vld1q_u8_x4(text);
        for (int i = 0; i < 4; i++) {
            uint8x16_t index = bytes.val[i];
            bytes.val[i] = vqtbx4q_u8(vqtbx4q_u8(index, low, index), high, vsubq_u8(index, vdupq_n_u8(64)));
        }
        vst1q_u8_x4(out, bytes);
        marks[block] = having(bytes, 0xC0);
    }
}

static void bit_planes(const uint8_t *bytes, size_t blocks, uint64_t *planes) {
    for (size_t block = 0; block < blocks; block++, bytes += 64) {
        uint8x16x4_t loaded = vld1q_u8_x4(bytes);
        for (int plane = 0; plane < 8; plane++) *planes++ = having(loaded, (uint8_t)(1 << plane));
    }
}

static size_t bit_positions(const uint64_t *masks, size_t blocks, uint32_t *out) {
    uint32_t *next = out;
    uint32x4_t base = vdupq_n_u32(0);
    for (size_t block = 0; block < blocks; block++) {
        uint64_t mask = masks[block], counts = vget_lane_u64(vreinterpret_u64_u8(vcnt_u8(vcreate_u8(mask))), 0);
        for (int i = 0; i < 8; i++, mask >>= 8, counts >>= 8) {
            uint16x8_t positions = vmovl_u8(vcreate_u8(tm_set_bits[mask & 255]));
            vst1q_u32(next, vaddw_u16(base, vget_low_u16(positions)));
            vst1q_u32(next + 4, vaddw_high_u16(base, positions));
            base = vaddq_u32(base, vdupq_n_u32(8));
            next += counts & 255;
        }
    }
    return (size_t)(next - out);
}

static size_t find_in_set(const uint8_t *text, size_t size, const uint8_t *set) {
    const uint8x16_t low = vld1q_u8(set), high = vld1q_u8(set + 16);
    for (size_t at = 0; at < size; at += 16) {
        uint8x16_t bytes = vld1q_u8(text + at);
        uint64_t found = nibbles(
            vtstq_u8(vqtbl1q_u8(low, vandq_u8(bytes, vdupq_n_u8(15))), vqtbl1q_u8(high, vshrq_n_u8(bytes, 4))));
        if (found) {
            at += (size_t)__builtin_ctzll(found) / 4;
            return at < size ? at : size;
        }
    }
    return size;
}

static void row_minima(const uint32_t *keys, const uint32_t *rows, size_t count, size_t width, uint32_t *out) {
    for (size_t row = 0; row < count; row++) {
        const uint32_t *key = keys + rows[row];
        uint32x4_t least = vdupq_n_u32(UINT32_MAX);
        for (size_t i = 0; i < width; i += 8)
            least = vminq_u32(least, vminq_u32(vld1q_u32(key + i), vld1q_u32(key + i + 4)));
        out[row] = vminvq_u32(least);
    }
}

static size_t narrow_ascii(const uint16_t *units, size_t size, uint8_t *out) {
    size_t at = 0;
    for (; at + 16 <= size; at += 16) {
        uint8x16_t bytes = vqmovn_high_u16(vqmovn_u16(vld1q_u16(units + at)), vld1q_u16(units + at + 8));
        vst1q_u8(out + at, bytes);
        uint64_t others = nibbles(vtstq_u8(bytes, vdupq_n_u8(128)));
        if (others) return at + (size_t)__builtin_ctzll(others) / 4;
    }
    return at;
}

const tm_simd tm_neon = {
    "neon", translate, bit_planes, bit_positions, find_in_set, row_minima, narrow_ascii,
};
#endif
