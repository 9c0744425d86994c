/* A view's elements as a row-major run of bytes, packed if the view is. The range may begin and end inside an
 * element. */
#ifndef HANSA_COPY_STRIDED_H
#define HANSA_COPY_STRIDED_H

#include "core/view.h"

/* Bits past the last element come out as 0. */
void hansa_gather(const tensor_view *view, uint64_t offset, uint8_t *out, size_t size);
void hansa_scatter(const tensor_view *view, uint64_t offset, const uint8_t *data, size_t size);

#endif
