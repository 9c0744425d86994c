/* For a loop with more constants than registers. */
#ifndef HANSA_SIMD_CONSTANTS_H
#define HANSA_SIMD_CONSTANTS_H

#include "simd/vector.h"

/* A constant in every lane. GCC 12 rebuilds such vectors in each turn of a loop, with two shuffles apiece.
 * These it must take for variables, so they become the
 * memory operands of their instructions. */
#if defined(__x86_64__) && !defined(__clang__)
#define VEC_IN_MEMORY(type, ...)                                                                             \
    ({                                                                                                       \
        static _Alignas(VEC_BYTES) __attribute__((used))                                                     \
        type lanes[VEC_BYTES / sizeof(type)] = {__VA_ARGS__};                                                \
        vec_load((const uint8_t *)lanes);                                                                    \
    })
#define CONSTANT_U8(value) VEC_IN_MEMORY(uint8_t, [0 ... VEC_BYTES - 1] = (value))
#define CONSTANT_U16(value) VEC_IN_MEMORY(uint16_t, [0 ... VEC_BYTES / 2 - 1] = (value))
#else
#define CONSTANT_U8 vec_splat_u8
#define CONSTANT_U16 vec_splat_u16
#endif

#endif
