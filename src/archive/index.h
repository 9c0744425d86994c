/* An open archive: where each record lies. */
#ifndef HANSA_ARCHIVE_INDEX_H
#define HANSA_ARCHIVE_INDEX_H

#include "archive/decode.h"

#include <hansa/archive.h>

struct hansa_archive {
    record_table records; /* with one more place, for the end record */
    hansa_source original;
    size_t chunk_size;
    buffer index_room;
    uint64_t index_hash;
    tensor_description description;
    bool is_delta;
    base_note note;
    const hansa_base *base;
    borrowing borrowed;
};

hansa_status hansa_archive_check_range(const hansa_archive *archive, uint64_t offset, uint64_t size);

/* Whether any chunk of a range, which is not empty, needs a base or a loan. */
bool hansa_archive_refers(const hansa_archive *archive, uint64_t offset, uint64_t size);

/* Whether a range of a delta restores to one of these parts, by the hash of its first chunk that has values
 * of its own. That needs none of the delta's base. */
hansa_status hansa_delta_gives(const hansa_archive *archive, uint64_t offset, uint64_t size, base_match match,
                               bool *gives);

/* Whether the base lacks the wide tensor of the first narrowed chunk. It may then be that chunk's result,
 * under any name. */
hansa_status hansa_base_lacks_wide(const hansa_archive *archive, const hansa_base *base, bool *lacks);

/* Checks the records that are not chunks, the end record too. Reading all the chunks then checks every
 * byte. */
hansa_status hansa_archive_check_other_records(const hansa_archive *archive);

#endif
