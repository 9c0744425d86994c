/* A strided view's elements as a row-major run of bytes. The range may begin and end inside an element.
 * Elements must be whole bytes. */
#ifndef HANSA_COPY_STRIDED_H
#define HANSA_COPY_STRIDED_H

#include "core/view.h"

void hansa_gather(const tensor_view *view, uint64_t offset, uint8_t *out, size_t size);
void hansa_scatter(const tensor_view *view, uint64_t offset, const uint8_t *data, size_t size);

#endif
