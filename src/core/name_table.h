/* A hash table from names to JSON values, in the order of their first mention. A zeroed table is empty.
 *
 * A name has a size and may hold NULs, which the keys of a Jansson object cannot before version 2.14. So the
 * key has for each NUL a byte that UTF-8 never uses. */
#ifndef HANSA_CORE_NAME_TABLE_H
#define HANSA_CORE_NAME_TABLE_H

#include "core/buffer.h"
#include "core/error.h"

#include <hansa/tensor.h>

#include <jansson.h>

typedef struct name_table {
    json_t *values;
    /* Has room for the longest name, so a search cannot fail. Only one thread may search at a time. */
    buffer key;
} name_table;

/* Takes the value, even if it fails. NULL counts as a lack of memory. */
hansa_status hansa_table_set(name_table *table, hansa_text name, json_t *value);

/* NULL if the name is not there. */
json_t *hansa_table_get(const name_table *table, hansa_text name);

void hansa_table_free(name_table *table);

#endif
