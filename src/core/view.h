/* A tensor that has been checked, in the form that operators work with. */
#ifndef HANSA_CORE_VIEW_H
#define HANSA_CORE_VIEW_H

#include "core/dtype.h"

#include <hansa/tensor.h>

typedef struct tensor_view {
    const dtype_info *type;
    unsigned element_bits; /* as held in memory: 8 for an unpacked sub-byte type */
    int rank;
    int64_t shape[HANSA_MAX_RANK];
    int64_t strides[HANSA_MAX_RANK];
    int64_t count;
    size_t nbytes; /* of the elements with no gaps */
    uint8_t *data;
    size_t size;
    int64_t offset;
    bool is_part; /* of a larger view, to which the spare bits of its last byte may belong */
} tensor_view;

/* Checks everything, the bounds too. */
hansa_status hansa_view_import(const hansa_tensor *tensor, tensor_view *view);

/* The same, with the operand's name in any error. */
hansa_status hansa_view_import_named(const hansa_tensor *tensor, const char *name, tensor_view *view);

/* The two above refuse a tensor that is not on the CPU. This refuses one that is not on `device`. */
hansa_status hansa_view_import_on(hansa_device device, const hansa_tensor *tensor, const char *name,
                                  tensor_view *view);

/* Checks and fills in only what follows from type, shape and flags. */
hansa_status hansa_view_import_shape(const hansa_tensor *tensor, tensor_view *view);

/* Succeeds if a view that is not empty stays within elements 0 to `held` - 1. */
hansa_status hansa_view_check_reach(const tensor_view *view, uint64_t held);

/* A view of the same type and shape, in row-major order over `data`. */
tensor_view hansa_view_dense_like(const tensor_view *view, void *data);

bool hansa_views_have_one_shape(const tensor_view *a, const tensor_view *b);

/* For views of one shape: whether each element of one lies exactly on the other's. */
bool hansa_views_coincide(const tensor_view *a, const tensor_view *b);

/* Whether the elements follow each other in row-major order with no gaps. */
bool hansa_view_is_dense(const tensor_view *view);

/* The bytes from the lowest element to the highest. Returns how many there are. */
size_t hansa_view_span(const tensor_view *view, const uint8_t **start);

/* Whether the span from the view's lowest element to its highest meets these bytes. */
bool hansa_view_overlaps(const tensor_view *view, const void *data, size_t size);

bool hansa_views_overlap(const tensor_view *a, const tensor_view *b);

/* The byte that holds element (0, 0, ...), or NULL if the view is empty. */
static inline uint8_t *view_first_byte(const tensor_view *view) {
    return view->count ? view->data + (size_t)view->offset * view->element_bits / 8 : NULL;
}

/* Dense, and with whole bytes to itself. */
static inline bool view_is_flat(const tensor_view *view) {
    return view->offset * view->element_bits % 8 == 0 && hansa_view_is_dense(view) &&
           !(view->is_part && view->count * view->element_bits % 8);
}

static inline bool view_is_unpacked(const tensor_view *view) {
    return view->element_bits != view->type->bits;
}

/* Rows run along the last axis. */
static inline int64_t view_row_length(const tensor_view *view) {
    return view->rank ? view->shape[view->rank - 1] : 1;
}

/* -1 if the number overflows, as it can in an empty view. */
int64_t hansa_view_count_rows(const tensor_view *view);

/* Gives a view that is not empty another shape with the same count, in row-major order. False, with the view
 * unchanged, if no strides can say that. */
bool hansa_view_reshape(tensor_view *view, int rank, const int64_t *shape);

/* Zeroes what a flat packed view leaves over in its last byte. */
void hansa_view_clear_spare_bits(const tensor_view *view);

/* As in "bfloat16[4096, 64]". */
typedef struct view_text {
    char text[256];
} view_text;

view_text hansa_view_text(const tensor_view *view);

#endif
