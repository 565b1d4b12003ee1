/* The per-CPU primitives. Each works on many bytes per call, so that calling through a pointer is free.
 * A block is 64 bytes; bit i of a mask stands for byte i of its block. */
#ifndef TOKMAP_SIMD_H
#define TOKMAP_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "words.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tokmap uses little-endian tables in place"
#endif

typedef struct {
    const char *name;
    /* Maps ASCII through a 128-byte table and copies other bytes; marks the results that are in a set, as
     * find_in_set reads one. It has no byte below 0xC0. */
    void (*translate)(const uint8_t *text, size_t blocks, const uint8_t *table, const uint8_t *set, uint8_t *out,
                      uint64_t *marks);
    /* Writes eight masks per block: mask k holds bit k of every byte. */
    void (*bit_planes)(const uint8_t *bytes, size_t blocks, uint64_t *planes);
    /* Lists the set bits and returns their number. May write eight entries more. */
    size_t (*bit_positions)(const uint64_t *masks, size_t blocks, uint32_t *out);
    /* The first byte b with set[b & 15] & set[16 + (b >> 4)], else size. May read 32 bytes more. */
    size_t (*find_in_set)(const uint8_t *text, size_t size, const uint8_t *set);
    const tm_word_simd *words;
    /* Writes groups of 16 code points as UTF-8 and returns the end, or NULL if one is a surrogate.
     * May write 16 bytes more. */
    uint8_t *(*encode_bmp)(const uint16_t *chars, size_t groups, uint8_t *out);
    /* The way back. Returns the number of code points, or TM_NOT_BMP for broken UTF-8, a code point past
     * U+FFFF, or a tier that leaves this to the caller. The text must be followed by 32 zeros. */
    size_t (*decode_bmp)(const uint8_t *text, size_t size, uint16_t *out);
    /* These two do as much of their job as suits the tier, which may be none, and move *out past what they wrote.
     * Each returns how much it took, and may write 32 bytes more. */
    /* Decodes a JSON string up to its end, a control character or a rarer escape. May read 33 bytes past that. */
    size_t (*unescape)(const uint8_t *text, uint8_t **out);
    /* Writes ids in decimal, each with a comma. */
    size_t (*write_ids)(const uint32_t *ids, size_t count, uint8_t **out);
} tm_simd;

#define TM_NOT_BMP SIZE_MAX

extern const tm_simd tm_portable, tm_avx2, tm_neon;

/* The tiers that this CPU runs, best first; NULL after the last. */
const tm_simd *tm_tier(size_t index);
extern const tm_simd *tm_in_use;

#define tm_rarely(condition) __builtin_expect(!!(condition), 0)

/* Tables that tm_tier fills. For each byte value, the positions of its set bits, one to a byte. */
extern uint64_t tm_set_bits[256];
/* The shuffle that packs four 32-bit lanes of UTF-8. Bit i of the index is set if lane i has a second
 * byte, and bit 4 + i if it has a third. */
extern uint8_t tm_pack_utf8[256][16];
/* Sixteen bytes read at tm_padding + 16 - n are 0 for the first n and 0xFF after. */
extern uint8_t tm_padding[32];
/* The set of the bytes from 0xC0 up. */
extern uint8_t tm_leads[32];

static inline size_t tm_unescape_none(const uint8_t *text, uint8_t **out) { return (void)text, (void)out, 0; }

static inline size_t tm_write_no_ids(const uint32_t *ids, size_t count, uint8_t **out) {
    return (void)ids, (void)count, (void)out, 0;
}

static inline uint64_t tm_load64(const void *at) {
    uint64_t value;
    memcpy(&value, at, 8);
    return value;
}

static inline uint32_t tm_load32(const void *at) {
    uint32_t value;
    memcpy(&value, at, 4);
    return value;
}

static inline uint16_t tm_load16(const void *at) {
    uint16_t value;
    memcpy(&value, at, 2);
    return value;
}

static inline int tm_highest_bit(uint64_t mask) { return 63 - __builtin_clzll(mask); }

static inline void tm_store64(void *at, uint64_t value) { memcpy(at, &value, 8); }

static inline void tm_store32(void *at, uint32_t value) { memcpy(at, &value, 4); }

/* One lane of encode_bmp, for any code point. Returns its length in UTF-8, having written four bytes. */
static inline size_t tm_write_char(uint8_t *out, uint32_t c) {
    uint32_t tail = (0x80 | (c & 63)) << 8;
    if (c < 0x80) return tm_store32(out, c), 1;
    if (c < 0x800) return tm_store32(out, tail | 0xC0 | c >> 6), 2;
    tail = (tail | 0x80 | (c >> 6 & 63)) << 8;
    if (c < 0x10000) return tm_store32(out, tail | 0xE0 | c >> 12), 3;
    return tm_store32(out, (tail | 0x80 | (c >> 12 & 63)) << 8 | 0xF0 | c >> 18), 4;
}

/* Where in tm_padding a word's key is padded from. */
static inline uint32_t tm_key_padding(uint32_t size) { return 16 - size < 16 ? 16 - size : 16; }

static inline tm_key tm_key_of(const uint8_t *word, uint32_t size) {
    const uint8_t *padding = tm_padding + tm_key_padding(size);
    return (tm_key){tm_load64(word) | tm_load64(padding), tm_load64(word + 8) | tm_load64(padding + 8)};
}

/* One instruction each, where a compiler might branch on a comparison. */
#if defined(__x86_64__)
static inline double tm_larger(double a, double b) {
    __asm__("maxsd %1, %0" : "+x"(a) : "x"(b));
    return a;
}

static inline double tm_smaller(double a, double b) {
    __asm__("minsd %1, %0" : "+x"(a) : "x"(b));
    return a;
}
#else
#define tm_larger __builtin_fmax
#define tm_smaller __builtin_fmin
#endif

/* The two halves of a 128-bit product, xored. */
static inline uint64_t tm_fold(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

#endif
