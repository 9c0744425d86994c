/* Reading fields from untrusted bytes. A read past the end gives zero or NULL, and is remembered. */
#ifndef HANSA_CORE_CURSOR_H
#define HANSA_CORE_CURSOR_H

#include "core/bytes.h"

#include <stdbool.h>

typedef struct cursor {
    const uint8_t *next;
    size_t left;
    bool overrun;
} cursor;

EVERYWHERE const uint8_t *cursor_take(cursor *from, size_t size) {
    if (size > from->left) {
        from->overrun = true;
        return NULL;
    }
    const uint8_t *field = from->next;
    from->next += size;
    from->left -= size;
    return field;
}

EVERYWHERE uint64_t cursor_number(cursor *from, size_t size) {
    const uint8_t *field = cursor_take(from, size);
    return field ? load_le(field, size) : 0;
}

EVERYWHERE bool cursor_is_spent(const cursor *from) {
    return !from->overrun && !from->left;
}

#endif
