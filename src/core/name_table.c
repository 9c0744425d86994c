#include "core/name_table.h"

#include <assert.h>

static const char *key_of(const name_table *table, hansa_text name) {
    assert(name.size < table->key.capacity);
    char *key = (char *)table->key.data;
    for (size_t i = 0; i < name.size; i++)
        key[i] = (char)(name.data[i] ? name.data[i] : '\xFF');
    key[name.size] = 0;
    return key;
}

hansa_status hansa_table_set(name_table *table, hansa_text name, json_t *value) {
    bool has_room = (table->values || (table->values = json_object())) &&
                    hansa_buffer_grow(&table->key, name.size + 1) == HANSA_OK;
    if (!has_room)
        json_decref(value);
    return has_room && !json_object_set_new_nocheck(table->values, key_of(table, name), value)
               ? HANSA_OK
               : FAIL_MEMORY("the list of tensors");
}

json_t *hansa_table_get(const name_table *table, hansa_text name) {
    return name.size < table->key.capacity ? json_object_get(table->values, key_of(table, name)) : NULL;
}

void hansa_table_free(name_table *table) {
    json_decref(table->values);
    hansa_buffer_free(&table->key);
    table->values = NULL;
}
