/* The values of a signed float of 8 bits or fewer, as 16-bit floats, in the form that byte shuffles look up.
 */
#ifndef HANSA_CAST_CODE_TABLES_H
#define HANSA_CAST_CODE_TABLES_H

#include "cast/encoding.h"

enum { CODE_SECTION = 16, CODE_SECTIONS = 8, REGULAR_SECTION = 1 };

typedef struct code_table {
    /* The low and the high bytes for each 16 magnitudes. Each section is XOR the one before it, so that a
     * value is the XOR of a look-up in every section that it reaches. */
    _Alignas(CODE_SECTION) uint8_t sections[CODE_SECTIONS][2][CODE_SECTION];
    /* In a regular table, a value is that of REGULAR_SECTION, with an offset by the code's high nibble added
     * to its high byte. The first and last sections hold what to XOR into that, and the others are not used.
     */
    uint8_t regular_offsets[CODE_SECTION];
    /* The low and the high bytes of each magnitude as they are, for shuffles that reach them all at once. */
    uint8_t planes[2][CODE_SECTIONS * CODE_SECTION];
    bool is_regular;
    uint16_t sign_alone; /* where the code of -0 is NaN, what to XOR into -0 to get that; else 0 */
} code_table;

/* `target` is bfloat16, which holds every value exactly, or float16. The first call makes all the tables. */
const code_table *hansa_code_table(const number_encoding *encoding, hansa_dtype target);

#endif
