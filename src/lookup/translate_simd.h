/* For the kernels of the same ISA. */
#ifndef HANSA_LOOKUP_TRANSLATE_SIMD_H
#define HANSA_LOOKUP_TRANSLATE_SIMD_H

#include "lookup/byte_map.h"
#include "simd/vector.h"

translate_kernel ISA_NAME(hansa_translate);

#endif
