/* CANN's remaining vocabulary for describing tensors. docs/cann.md maps each name. */
#ifndef HANSA_CANN_H
#define HANSA_CANN_H

#include <hansa/dtype.h>

HANSA_BEGIN_DECLS

/* One past CANN's last type number. It is not a type, and rises when CANN's does. */
#define HANSA_CANN_DTYPE_END 43

/* CANN's name without its DT_ prefix ("BF16"), and its text form ("DT_BFLOAT16"). For a number that is no
 * type of CANN's, the first gives NULL and the second "UNDEFINED". */
HANSA_API const char *hansa_dtype_cann_name(hansa_dtype dtype);
HANSA_API const char *hansa_dtype_serial_name(hansa_dtype dtype);

#define HANSA_SIZE_CODE_BITS 1000

/* Bytes per element; HANSA_SIZE_CODE_BITS plus the bits for a sub-byte type; or -1 for the string types,
 * HANSA_UNDEFINED and a number that is no type of CANN's. */
HANSA_API int hansa_dtype_size_code(hansa_dtype dtype);

/* One element of a string tensor. The characters lie elsewhere. */
typedef struct hansa_string_head {
    int64_t address;
    int64_t length;
} hansa_string_head;

/* Lengths that stand for something else. No operator takes a shape that holds one. */
#define HANSA_UNKNOWN_DIM (-1)     /* alone, it is the unknown shape */
#define HANSA_UNKNOWN_DIM_NUM (-2) /* alone, it is the unknown rank */
#define HANSA_DUMMY_DIM (-3)       /* alone, a placeholder until the shape is inferred */
#define HANSA_SHAPE_RANGE_LOWER_LIMIT 0

/* What an output's shape depends on. */
typedef enum hansa_shape_dependence {
    HANSA_DEPENDS_ON_INPUT_SHAPES = 1,
    HANSA_DEPENDS_ON_CONSTANT_VALUES = 2,
    HANSA_DEPENDS_ON_SHAPE_RANGE = 3,
    HANSA_DEPENDS_ON_COMPUTATION = 4
} hansa_shape_dependence;

/* CANN's numbers, which are not those of a tensor's hansa_device. */
typedef enum hansa_cann_device { HANSA_CANN_DEVICE_NPU = 0, HANSA_CANN_DEVICE_CPU = 1 } hansa_cann_device;

typedef enum hansa_placement {
    HANSA_PLACEMENT_HOST = 0,
    HANSA_PLACEMENT_DEVICE = 1,
    HANSA_PLACEMENT_END = 2
} hansa_placement;

/* How an operator is implemented. */
typedef uint32_t hansa_implementation;
#define HANSA_IMPLEMENTATION_BUILTIN 0U
#define HANSA_IMPLEMENTATION_BUILDIN HANSA_IMPLEMENTATION_BUILTIN
#define HANSA_IMPLEMENTATION_TVM 1U
#define HANSA_IMPLEMENTATION_CUSTOM 2U
#define HANSA_IMPLEMENTATION_AI_CPU 3U
#define HANSA_IMPLEMENTATION_CCE 4U
#define HANSA_IMPLEMENTATION_GELOCAL 5U
#define HANSA_IMPLEMENTATION_HCCL 6U
#define HANSA_IMPLEMENTATION_INVALID 0xFFFFFFFFU

HANSA_END_DECLS

#endif
