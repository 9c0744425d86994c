/* The container's fixed parts, to and from bytes. docs/format.md is the definition. */
#ifndef HANSA_ARCHIVE_CONTAINER_H
#define HANSA_ARCHIVE_CONTAINER_H

#include "archive/codecs.h"
#include "archive/record.h"
#include "core/view.h"

#include <hansa/delta.h>

enum {
    MAGIC_SIZE = 8,
    ARCHIVE_HEADER_SIZE = 16,
    FOOTER_SIZE = 24,
    MAX_TENSOR_RECORD_PAYLOAD = 4 + 8 * HANSA_MAX_RANK,
    LONGEST_BASE_NAME = 255,
    MAX_BASE_NOTE_PAYLOAD = 24 + LONGEST_BASE_NAME
};

/* Kinds below RECORD_TENSOR are chunks, and give the codec. Those from RECORD_FIRST_OPTIONAL up to RECORD_END
 * hold what a reader can do without. */
enum {
    RECORD_TENSOR = 0x80,
    RECORD_SCALE_MODEL,
    RECORD_LOANS,
    RECORD_FIRST_OPTIONAL = 0xC0,
    RECORD_BASE_NOTE = 0xC0,
    RECORD_SHARE_NOTE,
    RECORD_END = 0xFF
};

/* The flag of a chunk that a duplicate may repeat. */
enum { RECORD_KEPT = 1 };

typedef struct record_place {
    uint64_t stored_offset;
    uint64_t content_offset;
} record_place;

static inline bool record_is_chunk(const record *header) {
    return header->kind < RECORD_TENSOR;
}

bool hansa_is_archive(const uint8_t *start, size_t size);

void hansa_write_archive_header(uint8_t out[ARCHIVE_HEADER_SIZE]);

/* `size` may be short, which is an error. */
hansa_status hansa_read_archive_header(const uint8_t *bytes, size_t size, size_t *chunk_size);

/* `content_offset` is the number of original bytes in all earlier records. */
void hansa_write_record_header(const record *header, const uint8_t *payload, uint64_t content_offset,
                               uint8_t out[RECORD_HEADER_SIZE]);

/* The errors of the next three go on from a subject, such as "the record at byte 40 ". */

/* Whether the sizes are safe to act on before the record can be checked. */
hansa_status hansa_check_record_sizes(const record *header, size_t chunk_size);

/* Whether this version knows the kind and flags. */
hansa_status hansa_check_record_kind(const record *header);

/* Checks a record whose sizes have passed, and reads all its fields. */
hansa_status hansa_read_record(const uint8_t bytes[RECORD_HEADER_SIZE], const uint8_t *payload,
                               uint64_t content_offset, record *header);

/* Puts the subject before the present message, and returns `status`. */
hansa_status hansa_blame_record(hansa_status status, uint64_t stored_offset);

/* Running totals over the records, which tie them to the end record and to the footer. */
typedef struct record_tally {
    uint64_t count;
    uint64_t content_size;
    uint64_t index_hash;
} record_tally;

void hansa_tally_entry(record_tally *tally, const uint8_t entry[INDEX_ENTRY_SIZE]);

void hansa_write_end_record(const record_tally *tally, uint8_t out[RECORD_HEADER_SIZE]);
void hansa_write_footer(const record_tally *tally, uint8_t out[FOOTER_SIZE]);

/* False if these bytes are no footer. */
bool hansa_read_footer(const uint8_t footer[FOOTER_SIZE], uint64_t *record_count);

/* The type and shape of an archive of one tensor. `tensor.shape` points into the struct itself. */
typedef struct tensor_description {
    hansa_tensor tensor;
    int64_t shape[HANSA_MAX_RANK];
    size_t nbytes;
} tensor_description;

/* Returns the payload's size. */
size_t hansa_write_tensor_payload(const tensor_view *view, uint8_t out[MAX_TENSOR_RECORD_PAYLOAD]);

hansa_status hansa_read_tensor_payload(const uint8_t *payload, size_t size, tensor_description *description);

/* `description` may be zeroed, for an archive that has none. */
hansa_status hansa_check_content_size(const tensor_description *description, uint64_t content_size);

/* Which base a delta was made against. `info.name` points into the struct itself, and is NULL if it is
 * zeroed. */
typedef struct base_note {
    hansa_base_info info;
    char name[LONGEST_BASE_NAME + 1];
} base_note;

/* Returns the payload's size. */
size_t hansa_write_base_note(const hansa_base_info *info, uint8_t out[MAX_BASE_NOTE_PAYLOAD]);

hansa_status hansa_read_base_note(const uint8_t *payload, size_t size, base_note *note);

#endif
