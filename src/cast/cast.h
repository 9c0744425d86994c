/* For operators that have checked views. */
#ifndef HANSA_CAST_CAST_H
#define HANSA_CAST_CAST_H

#include "core/view.h"

#include <hansa/cast.h>

/* As hansa_cast(). The views may be changed. */
hansa_status hansa_cast_views(hansa_context *context, tensor_view *to, tensor_view *from,
                              const hansa_cast_options *options);

#endif
