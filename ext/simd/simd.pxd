# The CPU's primitives, which simd.h describes. `simd` is the tier in use.

from core.types cimport u8, u16, u32, u64
from simd.words cimport Key, WordSimd

cdef extern from "simd.h" nogil:
    ctypedef struct Simd "tm_simd":
        const char* name
        void (*translate)(const u8*, size_t, const u8*, const u8*, u8*, u64*) noexcept nogil
        void (*bit_planes)(const u8*, size_t, u64*) noexcept nogil
        size_t (*bit_positions)(const u64*, size_t, u32*) noexcept nogil
        size_t (*find_in_set)(const u8*, size_t, const u8*) noexcept nogil
        const WordSimd* words
        u8* (*encode_bmp)(const u16*, size_t, u8*) noexcept nogil
        size_t (*decode_bmp)(const u8*, size_t, u16*) noexcept nogil
        size_t (*unescape)(const u8*, u8**) noexcept nogil
        size_t (*write_ids)(const u32*, size_t, u8**) noexcept nogil

    const size_t NOT_BMP "TM_NOT_BMP"
    const Simd* simd "tm_in_use"
    const u8* PADDING "tm_padding"
    const u8* LEADS "tm_leads"
    Key key_of "tm_key_of"(const u8* word, u32 size)
    const Simd* simd_tier "tm_tier"(size_t index)
    u64 load64 "tm_load64"(const void* at)
    u32 load32 "tm_load32"(const void* at)
    u16 load16 "tm_load16"(const void* at)
    void store64 "tm_store64"(void* at, u64 value)
    void store32 "tm_store32"(void* at, u32 value)
    size_t write_char "tm_write_char"(u8* out, u32 char)
    u64 fold "tm_fold"(u64 a, u64 b)
    double larger "tm_larger"(double a, double b)
    double smaller "tm_smaller"(double a, double b)
    int lowest_bit "__builtin_ctzll"(u64 mask)
    int highest_bit "tm_highest_bit"(u64 mask)
    void prefetch "__builtin_prefetch"(const void* at)
    bint rarely "tm_rarely"(bint condition)
