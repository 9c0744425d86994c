#include "archive/table.h"

#include "core/error.h"

#include <assert.h>

size_t hansa_table_find(const record_table *table, uint64_t content_offset) {
    assert(table->count);
    size_t low = 0;
    for (size_t high = table->count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(table->places[middle].content_offset <= content_offset ? &low : &high) = middle;
    }
    return low;
}

bool hansa_table_find_scale_model(const record_table *table, size_t before, size_t *number) {
    size_t low = 0;
    for (size_t high = table->scale_model_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (table->scale_models[middle] < before)
            low = middle + 1;
        else
            high = middle;
    }
    *number = low ? table->scale_models[low - 1] : 0;
    return low;
}

hansa_status hansa_table_load(const record_table *table, size_t number, buffer *room,
                              checked_record *loaded) {
    assert(number < table->count);
    const uint8_t *entry = table_entry(table, number);
    record_place place = table->places[number];
    const uint8_t *bytes = NULL;
    TRY(hansa_source_view(table->source, table->spots ? table->spots[number] : place.stored_offset,
                          RECORD_HEADER_SIZE + read_index_entry(entry).payload_size, room, &bytes));
    *loaded = (checked_record){.payload = bytes + RECORD_HEADER_SIZE, .place = place};
    return hansa_blame_record(
        memcmp(bytes, entry, INDEX_ENTRY_SIZE) == 0
            ? hansa_read_record(bytes, loaded->payload, place.content_offset, &loaded->header)
            : FAIL(HANSA_ERROR_CORRUPT, "is damaged: it does not match the index"),
        place.stored_offset);
}
