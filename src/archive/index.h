/* An open archive: where each record lies. */
#ifndef HANSA_ARCHIVE_INDEX_H
#define HANSA_ARCHIVE_INDEX_H

#include "archive/decode.h"

#include <hansa/archive.h>

struct hansa_archive {
    const hansa_source *source;
    size_t chunk_size;
    size_t record_count;
    buffer index_room;
    const uint8_t *index;
    record_place *places; /* one more than the records, for the end record */
    size_t *models;       /* the numbers of the scale models */
    size_t model_count;
    uint64_t index_hash;
    tensor_description description;
    bool is_delta;
    base_note note;
    const hansa_base *base;
};

/* The chunk that holds a byte of the original. */
size_t hansa_archive_find(const hansa_archive *archive, uint64_t content_offset);

hansa_status hansa_archive_check_range(const hansa_archive *archive, uint64_t offset, uint64_t size);

/* Fetches a record and checks all but its body. */
hansa_status hansa_archive_load_record(const hansa_archive *archive, size_t index, buffer *room,
                                       checked_record *loaded);

/* Checks the records that are not chunks, the end record too. Reading all the chunks then checks every
 * byte. */
hansa_status hansa_archive_check_other_records(const hansa_archive *archive);

#endif
