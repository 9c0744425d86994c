/* The vector operations of the ISA that this source is being compiled for.
 *
 * A *_simd.c file is compiled once per ISA. It is written in these operations alone, and exports its table
 * under ISA_NAME(name). A `vec` is VEC_BYTES bytes. Suffixes give the lane: _u8, _i16, _f32.
 */
#ifndef HANSA_SIMD_VECTOR_H
#define HANSA_SIMD_VECTOR_H

#ifdef HANSA_TARGET_AVX2
#include "simd/avx2.h"
#include "simd/avx2_float.h"
#include "simd/avx2_words.h"
#else
#error "this file is compiled once per ISA, with a HANSA_TARGET_* macro"
#endif

#endif
