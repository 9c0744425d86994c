/* Narrow floats that safetensors lacks are stored in it as U8, with their last axis counted in bytes. */
#ifndef HANSA_CORE_BYTE_ROWS_H
#define HANSA_CORE_BYTE_ROWS_H

#include "core/dtype.h"

static inline bool may_be_byte_rows(const dtype_info *type) {
    return type->kind == KIND_FLOAT && type->bits <= 8;
}

static inline bool must_be_byte_rows(const dtype_info *type) {
    return !type->safetensors_name && may_be_byte_rows(type);
}

/* Counts the last axis in units of `to_bits`. False, with the shape unchanged, if a row ends inside one. */
static inline bool recount_rows(int32_t rank, int64_t *shape, int64_t from_bits, int64_t to_bits) {
    int64_t bits = 0;
    if (!rank || from_bits == to_bits)
        return from_bits == to_bits;
    if (__builtin_mul_overflow(shape[rank - 1], from_bits, &bits) || bits % to_bits)
        return false;
    shape[rank - 1] = bits / to_bits;
    return true;
}

#endif
