#include "core/bytes.h"
#include "core/dtype.h"
#include "core/error.h"

#include <hansa/dtype_set.h>

#include <stdio.h>

#define TYPE(name) (UINT64_C(1) << HANSA_##name)
#define SIGNED_TYPES (TYPE(INT8) | TYPE(INT16) | TYPE(INT32) | TYPE(INT64))
#define UNSIGNED_TYPES (TYPE(UINT8) | TYPE(UINT16) | TYPE(UINT32) | TYPE(UINT64))
#define FLOAT_TYPES (TYPE(FLOAT16) | TYPE(BFLOAT16) | TYPE(FLOAT32) | TYPE(FLOAT64))
#define COMPLEX_TYPES (TYPE(COMPLEX32) | TYPE(COMPLEX64) | TYPE(COMPLEX128))
#define QUANTIZED_TYPES (TYPE(QINT8) | TYPE(QINT16) | TYPE(QINT32) | TYPE(QUINT8) | TYPE(QUINT16))
#define REAL_TYPES (SIGNED_TYPES | UNSIGNED_TYPES | FLOAT_TYPES)
#define BASIC_TYPES (REAL_TYPES | COMPLEX_TYPES | QUANTIZED_TYPES)

static const struct {
    const char *name;
    uint64_t mask;
} groups[] = {
    [HANSA_GROUP_ALL] = {"ALL", BASIC_TYPES | TYPE(BOOL) | TYPE(STRING) | TYPE(RESOURCE)},
    [HANSA_GROUP_QUANTIFIED] = {"QuantifiedType", QUANTIZED_TYPES},
    [HANSA_GROUP_ORDINARY] = {"OrdinaryType", REAL_TYPES | COMPLEX_TYPES | TYPE(BOOL)},
    [HANSA_GROUP_BASIC] = {"BasicType", BASIC_TYPES},
    [HANSA_GROUP_NUMBER] = {"NumberType", BASIC_TYPES & ~(TYPE(QINT16) | TYPE(QUINT16))},
    [HANSA_GROUP_REAL_NUMBER] = {"RealNumberType", REAL_TYPES},
    [HANSA_GROUP_COMPLEX] = {"ComplexDataType", COMPLEX_TYPES},
    [HANSA_GROUP_INTEGER] = {"IntegerDataType", SIGNED_TYPES | UNSIGNED_TYPES},
    [HANSA_GROUP_SIGNED] = {"SignedDataType", SIGNED_TYPES},
    [HANSA_GROUP_UNSIGNED] = {"UnsignedDataType", UNSIGNED_TYPES},
    [HANSA_GROUP_FLOATING] = {"FloatingDataType", FLOAT_TYPES & ~TYPE(BFLOAT16)},
    [HANSA_GROUP_INDEX_NUMBER] = {"IndexNumberType", TYPE(INT32) | TYPE(INT64)},
    [HANSA_GROUP_UNARY] = {"UnaryDataType", FLOAT_TYPES | COMPLEX_TYPES},
    [HANSA_GROUP_FLOAT] = {"FLOAT", FLOAT_TYPES & ~TYPE(FLOAT64)},
};

const char *hansa_dtype_group_name(hansa_dtype_group group) {
    return (size_t)group < COUNT_OF(groups) ? groups[group].name : NULL;
}

hansa_dtype_set hansa_dtype_group_set(hansa_dtype_group group) {
    return (hansa_dtype_set){.masks = {(size_t)group < COUNT_OF(groups) ? groups[group].mask : 0}};
}

hansa_status hansa_dtype_set_of(const hansa_dtype *dtypes, size_t count, hansa_dtype_set *set) {
    REQUIRE_POINTER(set);
    if (count)
        REQUIRE_POINTER(dtypes);
    hansa_dtype_set built = {0};
    for (size_t i = 0; i < count; i++) {
        if (!hansa_dtype_info(dtypes[i]))
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "no type has the number %d", (int)dtypes[i]);
        built.masks[dtypes[i] / 64] |= UINT64_C(1) << dtypes[i] % 64;
    }
    *set = built;
    return HANSA_OK;
}

bool hansa_dtype_set_contains(hansa_dtype_set set, hansa_dtype dtype) {
    return hansa_dtype_info(dtype) && set.masks[dtype / 64] >> dtype % 64 & 1;
}

hansa_status hansa_dtype_set_check(hansa_dtype_set set, hansa_dtype dtype, const char *operand) {
    REQUIRE_POINTER(operand);
    if (hansa_dtype_set_contains(set, dtype))
        return HANSA_OK;
    char members[ERROR_MESSAGE_CAPACITY] = "nothing";
    size_t used = 0;
    for (hansa_dtype member = 0; member < 8 * sizeof set.masks && used < sizeof members; member++)
        if (hansa_dtype_set_contains(set, member))
            used += (size_t)snprintf(members + used, sizeof members - used, "%s%s", used ? " or " : "",
                                     hansa_dtype_name(member));
    const char *name = hansa_dtype_name(dtype);
    return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s is %s, and must be %s", hansa_printable(operand).text,
                name ? name : "of no known type", members);
}
