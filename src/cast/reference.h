/* The definition of every cast: slow, exact, and in integers alone. It is the scalar twin of all the kernels.
 */
#ifndef HANSA_CAST_REFERENCE_H
#define HANSA_CAST_REFERENCE_H

#include "cast/encoding.h"

/* Between two different types. */
typedef struct cast_pair {
    number_encoding from, to;
    unsigned from_bits, to_bits; /* of an element as held in memory */
    bool saturates;
} cast_pair;

/* One real number, or one part. */
uint64_t hansa_cast_code(const number_encoding *from, const number_encoding *to, bool saturates,
                         uint64_t code);

/* `out` may be `in` if the widths are equal. Spare bits of a last byte become 0. */
void hansa_cast_reference(const cast_pair *pair, uint8_t *out, const uint8_t *in, size_t count);

#endif
