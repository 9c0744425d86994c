/* For a *_loops.c file: plain C that the compiler turns into vectors. It is compiled for the baseline, where
 * it is its own twin, and again for each ISA. It exports its table under ISA_NAME(name). */
#ifndef HANSA_SIMD_LOOPS_H
#define HANSA_SIMD_LOOPS_H

#ifdef HANSA_TARGET
#include "simd/vector.h"
#else
#include "core/bytes.h"
#define ISA_NAME(name) name##_scalar
#endif

/* Compilers keep a loop's lanes narrow only if its types are. These may lie anywhere, and alias anything. */
typedef uint8_t lane8;
typedef uint16_t lane16 __attribute__((aligned(1), may_alias));
typedef uint32_t lane32 __attribute__((aligned(1), may_alias));
typedef uint64_t lane64 __attribute__((aligned(1), may_alias));

#endif
