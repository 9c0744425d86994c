/* The product of dense inputs with packed weights: its blocks, and their share among threads. */
#ifndef HANSA_PACKED_PRODUCT_H
#define HANSA_PACKED_PRODUCT_H

#include "packed/edges.h"
#include "packed/panels.h"

/* `x` and `out` have one row for each token, and at least one. They share no memory. `bias` may be NULL. */
hansa_status hansa_packed_product(hansa_context *context, const hansa_packed *packed, float_rows x,
                                  const float *bias, float_rows out);

#endif
