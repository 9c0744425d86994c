#include "core/bytes.h"
#include "core/dtype.h"
#include "core/error.h"

#include <hansa/cann.h>
#include <hansa/dtype_set.h>

static const struct {
    hansa_dtype whole;
    hansa_dtype part;
} complex_types[] = {
    {HANSA_COMPLEX32, HANSA_FLOAT16}, {HANSA_COMPLEX64, HANSA_FLOAT32}, {HANSA_COMPLEX128, HANSA_FLOAT64}};

static bool promotes(hansa_dtype dtype) {
    return hansa_dtype_set_contains(hansa_dtype_group_set(HANSA_GROUP_ORDINARY), dtype) &&
           (dtype == HANSA_UINT8 ||
            !hansa_dtype_set_contains(hansa_dtype_group_set(HANSA_GROUP_UNSIGNED), dtype));
}

static const dtype_info *real_part(hansa_dtype dtype) {
    for (size_t i = 0; i < COUNT_OF(complex_types); i++)
        if (complex_types[i].whole == dtype)
            return hansa_dtype_info(complex_types[i].part);
    return hansa_dtype_info(dtype);
}

/* Any float is above any integer, and bool is below them all. */
static int standing(const dtype_info *type) {
    return type->kind == KIND_BOOL ? 0 : type->bits + (type->kind == KIND_FLOAT ? 256 : 0);
}

static hansa_dtype promote_reals(const dtype_info *a, const dtype_info *b) {
    if (a == b || standing(a) != standing(b))
        return standing(a) > standing(b) ? a->code : b->code;
    /* Neither holds the other: the two 16-bit floats, or the two 8-bit integers. */
    return a->kind == KIND_FLOAT ? HANSA_FLOAT32 : HANSA_INT16;
}

hansa_dtype hansa_promote(hansa_dtype a, hansa_dtype b) {
    if (a == b && ((unsigned)a < HANSA_CANN_DTYPE_END || hansa_dtype_info(a)))
        return a;
    if (!promotes(a) || !promotes(b))
        return HANSA_UNDEFINED;
    hansa_dtype real = promote_reals(real_part(a), real_part(b));
    bool is_complex = real_part(a)->code != a || real_part(b)->code != b;
    for (size_t i = 0; is_complex && i < COUNT_OF(complex_types); i++)
        if (complex_types[i].part == real)
            return complex_types[i].whole;
    return real;
}

static hansa_status check_enough(size_t count) {
    return count >= 2
               ? HANSA_OK
               : FAIL(HANSA_ERROR_INVALID_ARGUMENT, "promotion needs two or more types, not %zu", count);
}

hansa_status hansa_promote_all(const hansa_dtype *dtypes, size_t count, hansa_dtype *result) {
    TRY(check_enough(count));
    REQUIRE_POINTER(dtypes);
    REQUIRE_POINTER(result);
    hansa_dtype promoted = dtypes[0];
    for (size_t i = 1; i < count; i++)
        promoted = hansa_promote(promoted, dtypes[i]);
    *result = promoted;
    return HANSA_OK;
}

static hansa_status find_operand(const char *name, const hansa_named_dtypes *operands, size_t operand_count,
                                 size_t length, const hansa_dtype **dtypes) {
    name = name ? name : "";
    for (size_t i = 0; i < operand_count; i++) {
        if (strcmp(operands[i].name ? operands[i].name : "", name) != 0)
            continue;
        if (operands[i].count != length)
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                        "lists must be equally long, but '%s' has %zu types and not %zu",
                        hansa_printable(name).text, operands[i].count, length);
        *dtypes = operands[i].dtypes;
        if (length)
            REQUIRE_POINTER(*dtypes);
        return HANSA_OK;
    }
    return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "no input or attribute is called '%s'",
                hansa_printable(name).text);
}

hansa_status hansa_promote_named(const char *const *names, size_t name_count,
                                 const hansa_named_dtypes *operands, size_t operand_count,
                                 hansa_dtype *results, size_t result_count) {
    TRY(check_enough(name_count));
    REQUIRE_POINTER(names);
    if (operand_count)
        REQUIRE_POINTER(operands);
    if (result_count)
        REQUIRE_POINTER(results);
    for (size_t i = 0; i < name_count; i++) {
        const hansa_dtype *dtypes = NULL;
        TRY(find_operand(names[i], operands, operand_count, result_count, &dtypes));
        for (size_t at = 0; at < result_count; at++)
            results[at] = i ? hansa_promote(results[at], dtypes[at]) : dtypes[at];
    }
    return HANSA_OK;
}
