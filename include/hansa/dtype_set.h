/* Sets of types, and promotion. */
#ifndef HANSA_DTYPE_SET_H
#define HANSA_DTYPE_SET_H

#include <hansa/dtype.h>

HANSA_BEGIN_DECLS

/* Zeroed, it is empty. */
typedef struct hansa_dtype_set {
    uint64_t masks[8]; /* type k is bit k % 64 of mask k / 64. The first is CANN's mask */
    bool is_list;      /* the operand that it describes is a list of tensors */
} hansa_dtype_set;

/* CANN's groups. None holds a sub-byte type or an 8-bit float, not even ALL. */
typedef enum hansa_dtype_group {
    HANSA_GROUP_ALL = 0,
    HANSA_GROUP_QUANTIFIED = 1,
    HANSA_GROUP_ORDINARY = 2,
    HANSA_GROUP_BASIC = 3,
    HANSA_GROUP_NUMBER = 4,
    HANSA_GROUP_REAL_NUMBER = 5,
    HANSA_GROUP_COMPLEX = 6,
    HANSA_GROUP_INTEGER = 7,
    HANSA_GROUP_SIGNED = 8,
    HANSA_GROUP_UNSIGNED = 9,
    HANSA_GROUP_FLOATING = 10, /* float16, float32, float64 */
    HANSA_GROUP_INDEX_NUMBER = 11,
    HANSA_GROUP_UNARY = 12,
    HANSA_GROUP_FLOAT = 13 /* float16, float32, bfloat16 */
} hansa_dtype_group;

/* For a number that is no group, these give NULL and the empty set. */
HANSA_API const char *hansa_dtype_group_name(hansa_dtype_group group);
HANSA_API hansa_dtype_set hansa_dtype_group_set(hansa_dtype_group group);

HANSA_API hansa_status hansa_dtype_set_of(const hansa_dtype *dtypes, size_t count, hansa_dtype_set *set);

HANSA_API bool hansa_dtype_set_contains(hansa_dtype_set set, hansa_dtype dtype);

/* Fails unless the set has the type, with a message that names the operand and lists the set. */
HANSA_API hansa_status hansa_dtype_set_check(hansa_dtype_set set, hansa_dtype dtype, const char *operand);

/* The type in which CANN combines two types, or HANSA_UNDEFINED if there is none. It is symmetric. */
HANSA_API hansa_dtype hansa_promote(hansa_dtype a, hansa_dtype b);

/* Promotes two or more types, from the left. */
HANSA_API hansa_status hansa_promote_all(const hansa_dtype *dtypes, size_t count, hansa_dtype *result);

/* The type of an input or attribute, or its types if it is a list. A NULL name is the empty one. */
typedef struct hansa_named_dtypes {
    const char *name;
    const hansa_dtype *dtypes;
    size_t count;
} hansa_named_dtypes;

/* Evaluates CANN's Promote: two or more names, each that of one of the operands. Those must all have
 * `result_count` types, and are promoted position by position. */
HANSA_API hansa_status hansa_promote_named(const char *const *names, size_t name_count,
                                           const hansa_named_dtypes *operands, size_t operand_count,
                                           hansa_dtype *results, size_t result_count);

HANSA_END_DECLS

#endif
