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

#endif
