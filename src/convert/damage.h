/* What a conversion costs. */
#ifndef HANSA_CONVERT_DAMAGE_H
#define HANSA_CONVERT_DAMAGE_H

#include "core/buffer.h"
#include "core/view.h"

#include <hansa/convert.h>

/* Compares values with their codes, or with what those decode to if they have scales. All are flat. A finite
 * value that is no longer finite gives HANSA_ERROR_NOT_FINITE. */
hansa_status hansa_add_damage(hansa_context *context, const tensor_view *values, const tensor_view *codes,
                              const tensor_view *decoded, buffer *room, hansa_conversion *sum);

#endif
