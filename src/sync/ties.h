/* A caller's tensors, and which of them share memory. */
#ifndef HANSA_SYNC_TIES_H
#define HANSA_SYNC_TIES_H

#include "sync/message.h"

typedef struct named_view {
    hansa_text name;
    tensor_view view;
    const uint8_t *start; /* of the bytes that it spans */
    size_t span;
    bool is_tied_to_previous; /* in `by_place`: it is the very same view */
} named_view;

typedef struct named_views {
    size_t count;
    named_view *views;
    named_view **by_place;
} named_views;

/* Free the list whatever the result. */
hansa_status hansa_named_views_import(const hansa_text *names, const hansa_tensor *const *tensors,
                                      size_t count, named_views *list);
void hansa_named_views_free(named_views *list);

/* Succeeds if no element is shared, except by ties. Slices of one fused weight may well interleave. */
hansa_status hansa_named_views_check_apart(const named_views *list);

#endif
