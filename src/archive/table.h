/* Records that can be looked up: all of an archive's, from its index, or those that one pass has kept. */
#ifndef HANSA_ARCHIVE_TABLE_H
#define HANSA_ARCHIVE_TABLE_H

#include "archive/container.h"
#include "io/source.h"

/* Records are in the archive's order, and are known by their numbers in the table. */
typedef struct record_table {
    const hansa_source *source;
    size_t count;
    const uint8_t *entries; /* as in the index */
    const record_place *places;
    const uint64_t *spots;      /* where each lies in the source; NULL if that is the archive itself */
    const size_t *scale_models; /* their numbers */
    size_t scale_model_count;
} record_table;

/* A record that hansa_read_record() has passed. */
typedef struct checked_record {
    record header;
    const uint8_t *payload;
    record_place place;
} checked_record;

static inline const uint8_t *table_entry(const record_table *table, size_t number) {
    return table->entries + number * INDEX_ENTRY_SIZE;
}

/* The last record that starts at or before a byte of the original, or else the first. In a whole table, that
 * is the chunk that holds the byte. */
size_t hansa_table_find(const record_table *table, uint64_t content_offset);

/* Finds the last scale model before a record. False if there is none. */
bool hansa_table_find_scale_model(const record_table *table, size_t before, size_t *number);

/* Fetches a record and checks all but its body. */
hansa_status hansa_table_load(const record_table *table, size_t number, buffer *room, checked_record *loaded);

#endif
