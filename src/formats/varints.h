/* Protocol Buffers' integers: seven bits a byte from the lowest, with the top bit set in all but the last. */
#ifndef HANSA_FORMATS_VARINTS_H
#define HANSA_FORMATS_VARINTS_H

#include "core/cursor.h"

/* Adds the next byte to a number. Returns whether another follows, which after the tenth none does. */
static inline bool add_varint_byte(uint64_t byte, uint64_t *number, unsigned *shift) {
    *number |= (byte & 0x7F) << *shift;
    return byte >> 7 && (*shift += 7) < 64;
}

static inline uint64_t cursor_varint(cursor *from) {
    uint64_t number = 0;
    for (unsigned shift = 0; add_varint_byte(cursor_number(from, 1), &number, &shift);)
        continue;
    return number;
}

/* Fills `out` with the lowest `width` bytes of each integer. False unless they fill it exactly. */
static inline bool expand_varints(cursor from, size_t width, uint8_t *out, size_t size) {
    for (size_t at = 0; at < size; at += width)
        store_le(out + at, cursor_varint(&from), width);
    return cursor_is_spent(&from);
}

#endif
