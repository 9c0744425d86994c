/* The table that describes each type. */
#ifndef HANSA_CORE_DTYPE_H
#define HANSA_CORE_DTYPE_H

#include <hansa/dtype.h>

typedef enum dtype_kind {
    KIND_OPAQUE, /* handles, strings and markers: no values to work on */
    KIND_BOOL,
    KIND_SIGNED,
    KIND_UNSIGNED,
    KIND_FLOAT,
    KIND_COMPLEX
} dtype_kind;

typedef struct dtype_info {
    hansa_dtype code;
    dtype_kind kind;
    uint8_t bits;
    uint8_t exponent_bits; /* of a float or of each half of a complex; 0 where that varies */
    const char *name;
    const char *cann_name; /* this and the rest may be NULL */
    const char *safetensors_name;
    const char *short_name;
} dtype_info;

/* Both give NULL if there is no such type. */
const dtype_info *hansa_dtype_info(hansa_dtype dtype);
const dtype_info *hansa_dtype_from_safetensors(const char *name);

#endif
