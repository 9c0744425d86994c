/* What the files of one ISA's kernels share. codec/kernels.h has the contracts. */
#ifndef HANSA_CODEC_KERNELS_SIMD_H
#define HANSA_CODEC_KERNELS_SIMD_H

#include "codec/kernels.h"
#include "lookup/translate_simd.h"

/* How far ahead of themselves the loops fetch. The hardware's own fetching stops at each page. */
enum { FETCH_DISTANCE = 4096 };

split_kernel ISA_NAME(hansa_split);
join_kernel ISA_NAME(hansa_join);
encode_tier_kernel ISA_NAME(hansa_encode_tier);
decode_tier_kernel ISA_NAME(hansa_decode_tier);
copy_kernel ISA_NAME(hansa_copy_past_cache);

ALWAYS_INLINE void stream_lines(uint8_t *to, const uint8_t *from, size_t size) {
    UNROLLED
    for (size_t i = 0; i < size; i += VEC_BYTES)
        vec_stream(to + i, vec_load(from + i));
}

/* Runs a statement with `bits`, which is 1 to 8, as the constant BITS. */
#define CASE_BITS(value, statement)                                                                          \
    case value: {                                                                                            \
        enum { BITS = (value) };                                                                             \
        statement;                                                                                           \
        break;                                                                                               \
    }
#define WITH_CONSTANT_BITS(bits, statement)                                                                  \
    switch (bits) {                                                                                          \
        CASE_BITS(1, statement)                                                                              \
        CASE_BITS(2, statement)                                                                              \
        CASE_BITS(3, statement)                                                                              \
        CASE_BITS(4, statement)                                                                              \
        CASE_BITS(5, statement)                                                                              \
        CASE_BITS(6, statement)                                                                              \
        CASE_BITS(7, statement)                                                                              \
    default:                                                                                                 \
        CASE_BITS(8, statement)                                                                              \
    }

ALWAYS_INLINE tier with_bits(tier step, uint8_t bits) {
    step.bits = bits;
    return step;
}

#endif
