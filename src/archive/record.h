/* A record's header, which the CPU and the GPU both read. */
#ifndef HANSA_ARCHIVE_RECORD_H
#define HANSA_ARCHIVE_RECORD_H

#include "core/bytes.h"

enum {
    RECORD_HEADER_SIZE = 24,
    RECORD_CHECK_OFFSET = 8,
    /* An index entry is the start of a record's header, up to and with its check. */
    INDEX_ENTRY_SIZE = 12,
    /* A chunk and its coded form fit in a core's second-level cache, and its overhead is under 0.05%. */
    CHUNK_SIZE_LOG = 18,
    CHUNK_SIZE = 1 << CHUNK_SIZE_LOG
};

typedef struct record {
    uint8_t kind;
    uint8_t flags;
    uint32_t content_size;
    uint32_t payload_size;
    uint32_t tail_size;
    uint64_t hash;
} record;

/* Reads the fields that an index entry has. */
EVERYWHERE record read_index_entry(const uint8_t entry[INDEX_ENTRY_SIZE]) {
    record header = {entry[0], entry[4], (uint32_t)load_le(entry + 1, 3), (uint32_t)load_le(entry + 5, 3),
                     0,        0};
    return header;
}

/* Reads them all, and checks none. */
EVERYWHERE record read_record_fields(const uint8_t stored[RECORD_HEADER_SIZE]) {
    record header = read_index_entry(stored);
    header.tail_size = (uint32_t)load_le(stored + 12, 4);
    header.hash = load_le(stored + 16, 8);
    return header;
}

#endif
