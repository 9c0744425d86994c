/* Random strided tensors, and plain access to their elements. */
#ifndef HANSA_TESTS_C_VIEWS_H
#define HANSA_TESTS_C_VIEWS_H

#include "support.h"

typedef struct test_view {
    hansa_tensor tensor; /* see tensor_of() */
    int64_t shape[HANSA_MAX_RANK];
    int64_t strides[HANSA_MAX_RANK];
    int64_t count;
    size_t bits; /* of an element in memory */
} test_view;

typedef enum view_style {
    VIEW_DENSE,
    VIEW_SLICED,   /* axes permuted, flipped, stepped and cut, as for an output */
    VIEW_REPEATING /* the same, but some strides are 0 or small, so that it overlaps itself */
} view_style;

/* Lengths whose product is at most `most`, often near the sizes at which kernels change. Returns the rank. */
int random_shape(int64_t *shape, int most_rank, int64_t most);

/* Its buffer has just the size that it needs, and is not yet placed. */
test_view random_view(hansa_dtype dtype, uint32_t flags, int rank, const int64_t *shape, view_style style);

/* The tensor, with its pointers to this copy of the view. */
const hansa_tensor *tensor_of(test_view *view);

typedef struct element {
    uint8_t bytes[16];
} element;

/* Elements are numbered in row-major order. `data` stands for the view's buffer. */
element get_element(const test_view *view, const uint8_t *data, int64_t number);
void set_element(const test_view *view, uint8_t *data, int64_t number, element value);

#endif
