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

static inline uint8x16_t in_set(uint8x16_t bytes, uint8x16x2_t set) {
    return vtstq_u8(vqtbl1q_u8(set.val[0], vandq_u8(bytes, vdupq_n_u8(15))), vqtbl1q_u8(set.val[1], vshrq_n_u8(bytes, 4)));
}

static void translate(const uint8_t *text, size_t blocks, const uint8_t *table, const uint8_t *set, uint8_t *out,
                      uint64_t *marks) {
    const uint8x16x4_t low = vld1q_u8_x4(table), high = vld1q_u8_x4(table + 64);
    const uint8x16x2_t marked = vld1q_u8_x2(set);
    for (size_t block = 0; block < blocks; block++, text += 64, out += 64) {
        uint8x16x4_t bytes = vld1q_u8_x4(text);
        for (int i = 0; i < 4; i++) {
            uint8x16_t index = bytes.val[i];
            bytes.val[i] = vqtbx4q_u8(vqtbx4q_u8(index, low, index), high, vsubq_u8(index, vdupq_n_u8(64)));
        }
        vst1q_u8_x4(out, bytes);
        for (int i = 0; i < 4; i++) bytes.val[i] = in_set(bytes.val[i], marked);
        marks[block] = having(bytes, 0xFF);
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
    const uint8x16x2_t wanted = vld1q_u8_x2(set);
    for (size_t at = 0; at < size; at += 16) {
        uint64_t found = nibbles(in_set(vld1q_u8(text + at), wanted));
        if (found) {
            at += (size_t)__builtin_ctzll(found) / 4;
            return at < size ? at : size;
        }
    }
    return size;
}

static inline uint8_t *encode_four(uint32x4_t c, uint8_t *out) {
    const uint32x4_t weights = {1, 2, 4, 8};
    uint32x4_t second = vcgtq_u32(c, vdupq_n_u32(0x7F)), third = vcgtq_u32(c, vdupq_n_u32(0x7FF));
    uint32x4_t spread = (c << 2 & 0x3F00) | (c << 16 & 0x3F0000);
    uint32x4_t encoded = vbslq_u32(third, spread | c >> 12 | 0x8080E0, vbslq_u32(second, spread >> 8 | 0x80C0, c));
    uint32_t lengths = vaddvq_u32((second & weights) | (third & weights << 4));
    vst1q_u8(out, vqtbl1q_u8(vreinterpretq_u8_u32(encoded), vld1q_u8(tm_pack_utf8[lengths])));
    return out + 4 + __builtin_popcount(lengths);
}

static uint8_t *encode_bmp(const uint16_t *chars, size_t groups, uint8_t *out) {
    for (size_t half = 0; half < 2 * groups; half++) {
        uint16x8_t all = vld1q_u16(chars + 8 * half);
        if (vmaxvq_u16(all) < 0x80) {
            vst1_u8(out, vmovn_u16(all));
            out += 8;
        } else {
            if (vmaxvq_u16(vceqq_u16(vshrq_n_u16(all, 11), vdupq_n_u16(0x1B)))) return NULL;
            out = encode_four(vmovl_high_u16(all), encode_four(vmovl_u16(vget_low_u16(all)), out));
        }
    }
    return out;
}

/* Decodes at every byte as if a character started there, and keeps the lanes where one does. */
static size_t decode_bmp(const uint8_t *text, size_t size, uint16_t *out) {
    const uint16x8_t weights = {1, 2, 4, 8, 16, 32, 64, 128}, limit = vdupq_n_u16(64);
    uint16_t *next = out;
    uint16x8_t broken = vdupq_n_u16(0);
    size_t at = 0;
    if (size && (text[0] & 0xC0) == 0x80) return TM_NOT_BMP;
    for (; at < size; at += 8) {
        uint16x8_t first = vmovl_u8(vld1_u8(text + at));
        if (!((tm_load64(text + at) | text[at + 8]) & 0x8080808080808080)) {
            vst1q_u16(next, first);
            next += 8;
            continue;
        }
        uint16x8_t second = vmovl_u8(vld1_u8(text + at + 1)) ^ 0x80, third = vmovl_u8(vld1_u8(text + at + 2)) ^ 0x80;
        uint16x8_t fourth = vmovl_u8(vld1_u8(text + at + 3)) ^ 0x80;
        uint16x8_t ascii = vcltq_u16(first, vdupq_n_u16(0x80)), lead = vcgtq_u16(first, vdupq_n_u16(0xBF));
        uint16x8_t long_lead = vcgtq_u16(first, vdupq_n_u16(0xDF)), two = (first & 31) << 6 | second;
        uint16x8_t chars = vbslq_u16(long_lead, two << 6 | third, vbslq_u16(lead, two, first));

        /* A character has exactly its own continuation bytes, is no surrogate, and has no shorter form. */
        uint16x8_t has_second = vcltq_u16(second, limit), top = two >> 5;
        uint16x8_t wrong_two = (vcltq_u16(third, limit) ^ long_lead) | vcltq_u16(first, vdupq_n_u16(0xC2));
        uint16x8_t wrong_three = vcltq_u16(fourth, limit) | vcgtq_u16(first, vdupq_n_u16(0xEF)) | vceqzq_u16(top) |
                                 vceqq_u16(top, vdupq_n_u16(0x1B));
        broken |= (ascii & has_second) | (lead & (~has_second | wrong_two)) | (long_lead & wrong_three);

        unsigned starts = vaddvq_u16((ascii | lead) & weights);
        uint16x8_t order = vmovl_u8(vcreate_u8(tm_set_bits[starts])) * 0x0202 + 0x0100;
        vst1q_u16(next, vreinterpretq_u16_u8(vqtbl1q_u8(vreinterpretq_u8_u16(chars), vreinterpretq_u8_u16(order))));
        next += __builtin_popcount(starts);
    }
    return vmaxvq_u16(broken) ? TM_NOT_BMP : (size_t)(next - out) - (at - size);
}

const tm_simd tm_neon = {
    "neon", translate, bit_planes, bit_positions, find_in_set, &tm_portable_words, encode_bmp, decode_bmp,
    tm_unescape_none, tm_write_no_ids,
};
#endif
