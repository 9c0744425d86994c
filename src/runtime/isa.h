/* Which instruction sets the kernels may use. */
#ifndef HANSA_RUNTIME_ISA_H
#define HANSA_RUNTIME_ISA_H

#include <stdbool.h>

/* From the narrowest up, so that a cap from another architecture means something too. */
typedef enum isa_level { ISA_SCALAR, ISA_NEON, ISA_AVX2, ISA_AVX512, ISA_COUNT } isa_level;

/* The best level that the CPU runs and HANSA_ISA allows. */
isa_level hansa_isa_level(void);

/* Whether this build has the level's kernels and this CPU runs them, whatever HANSA_ISA says.
 * The level's kernels may be called once this has returned true. */
bool hansa_isa_is_available(isa_level level);

#define DECLARE_KERNELS(type, table) extern type table##_scalar, table##_neon, table##_avx2, table##_avx512

/* The address of `table`_<level>. Only the tables that this build has are named. */
#ifdef HANSA_HAVE_AVX2
#define KERNELS_FOR(level, table)                                                                            \
    ((level) == ISA_AVX512 ? &table##_avx512 : (level) == ISA_AVX2 ? &table##_avx2 : &table##_scalar)
#elif defined(HANSA_HAVE_NEON)
#define KERNELS_FOR(level, table) ((level) == ISA_NEON ? &table##_neon : &table##_scalar)
#else
#define KERNELS_FOR(level, table) ((void)(level), &table##_scalar)
#endif

const char *hansa_isa_name(isa_level level);

#endif
