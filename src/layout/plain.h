/* Formats that are row-major in the order of their letters. */
#ifndef HANSA_LAYOUT_PLAIN_H
#define HANSA_LAYOUT_PLAIN_H

#include "core/view.h"

#include <hansa/format.h>

/* NULL for ND. */
const char *hansa_plain_letters(hansa_format format);

hansa_status hansa_plain_check_rank(const tensor_view *view, hansa_format format);

/* Gives the view the axes of another plain format, with no data moved. */
hansa_status hansa_plain_reorder(tensor_view *view, hansa_format format, hansa_format wanted);

#endif
