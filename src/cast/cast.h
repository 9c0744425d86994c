/* For operators that have checked views. */
#ifndef HANSA_CAST_CAST_H
#define HANSA_CAST_CAST_H

#include "cast/reference.h"
#include "core/view.h"

#include <hansa/cast.h>

/* Checks the options, the types and the counts. */
hansa_status hansa_cast_pair_of(const tensor_view *to, const tensor_view *from,
                                const hansa_cast_options *options, cast_pair *pair);

/* As hansa_cast(). The views may be changed. */
hansa_status hansa_cast_views(hansa_context *context, tensor_view *to, tensor_view *from,
                              const hansa_cast_options *options);

/* Points a view that is not empty at a dense copy of its values, as a type of whole bytes. The caller frees
 * *memory, whatever the result. */
hansa_status hansa_cast_to_dense(hansa_context *context, tensor_view *view, hansa_dtype dtype, void **memory);

/* A dense run of one type as another, on the calling thread and with the default options. Both types are
 * numbers of whole bytes, and they differ. */
void hansa_cast_run(const dtype_info *to, uint8_t *out, const dtype_info *from, const uint8_t *in,
                    size_t count);

/* For many such runs, which hansa_cast_span() then casts. */
struct cast_route;
void hansa_cast_plan_runs(const dtype_info *to, const dtype_info *from, struct cast_route *route);

#endif
