/* The kind of base whose parts are all known from the start. */
#ifndef HANSA_ARCHIVE_BASE_LIST_H
#define HANSA_ARCHIVE_BASE_LIST_H

#include "archive/base.h"

typedef struct base_list {
    hansa_base base;
    base_part *parts; /* by key, and then by order */
    size_t count;
    struct held_tensor *tensors;
    _Atomic uint64_t fingerprint; /* 0 until it is first needed */
} base_list;

/* The caller fills in the parts, and then has them sorted. */
hansa_status hansa_base_list_create(size_t count, const char *name, base_list **list);
void hansa_base_list_sort(base_list *list);

/* `base` may be NULL. */
base_match hansa_base_all_parts(const hansa_base *base);

/* The caller's tensor, if the base was made from just one; or else NULL. */
const tensor_view *hansa_base_only_view(const hansa_base *base);

/* Shows a view's elements as a source. The view must outlive it. */
hansa_source hansa_view_source(const tensor_view *view);

#endif
