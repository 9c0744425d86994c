/* The bytes of an update or a snapshot. docs/sync-format.md defines them. */
#ifndef HANSA_SYNC_MESSAGE_H
#define HANSA_SYNC_MESSAGE_H

#include "codec/part.h"
#include "core/view.h"
#include "formats/tensor_list.h"

#include <hansa/sync.h>

/* These numbers are stored. */
typedef enum message_kind { KIND_SNAPSHOT, KIND_VALUES, KIND_STEPS } message_kind;

enum {
    /* Weights are hashed in spans, and a snapshot codes each by itself. */
    SPAN_SIZE = 256 << 10,
    /* A piece is one thread's work at a time. It is this large so that, when one value in a thousand changes,
     * its tables take only 2% of it. */
    PIECE_SIZE = 8 * SPAN_SIZE,
    MOST_SYNC_TENSORS = 1000000,
    LONGEST_SYNC_NAME = UINT16_MAX,
    LARGEST_SYNC_TABLE = 256 << 20,
    MESSAGE_HEADER_SIZE = 80,
    SPAN_HEADER_SIZE = 1 + 2 * COUNT_BYTES + 8,
    MESSAGE_CHECK_SIZE = 8
};

typedef struct message_header {
    message_kind kind;
    size_t tensor_count;
    uint64_t size;
    hansa_sync_position after;
    uint64_t checksum_before;
    /* The run's first version, by which a new receiver can tell that it has only missed updates. */
    uint64_t first_version;
    uint64_t first_checksum;
    size_t table_size;
    size_t stored_table_size;
} message_header;

typedef struct message_piece {
    const uint8_t *payload;
    uint32_t size;
    uint32_t count; /* of the elements that it holds */
} message_piece;

/* The start of a row of the table: a name, a type and a shape. */
typedef struct tensor_label {
    const uint8_t *data;
    size_t size;
} tensor_label;

typedef struct message_entry {
    hansa_sync_tensor shown;
    tensor_label label;
    size_t width;
    size_t size;
    /* The first entry with the same values, before and after. Only that one has a payload. */
    const struct message_entry *original;
    uint32_t hash_before; /* its low half, which is enough to name a tensor that differs */
    size_t first_piece;
} message_entry;

struct hansa_sync_message {
    message_header header;
    hansa_sync_info info;
    buffer table;
    buffer shapes;
    buffer pieces;
    message_entry *entries;
};

static inline size_t pieces_in(size_t size) {
    return divide_up(size, PIECE_SIZE);
}

static inline size_t size_of_piece(size_t tensor_size, size_t piece) {
    return min_u64(PIECE_SIZE, tensor_size - piece * PIECE_SIZE);
}

static inline const message_piece *piece_of(const hansa_sync_message *message, const message_entry *entry,
                                            size_t piece) {
    return (const message_piece *)message->pieces.data + entry->original->first_piece + piece;
}

#define PRINTABLE(name) hansa_printable_text((name).data, (name).size).text

/* Checks one of a caller's tensors, and names it in any error. */
hansa_status hansa_sync_import(hansa_text name, const hansa_tensor *tensor, tensor_view *view);

hansa_status hansa_sync_append_label(buffer *out, hansa_text name, const tensor_view *view);

hansa_text hansa_sync_name_in(tensor_label label);

/* In type and shape. */
bool hansa_sync_labels_agree(tensor_label a, tensor_label b);

/* A tensor's hash is the sum of these over its spans. */
uint64_t hansa_sync_span_term(uint64_t span_hash, size_t offset);

/* The checksum of the weights is the sum of these over the tensors. */
uint64_t hansa_sync_tensor_term(tensor_label label, uint64_t tensor_hash);

void hansa_sync_write_header(const message_header *header, uint8_t *out);

/* For a message whose checksum is right, and whose content is not. */
hansa_status hansa_sync_blame_message(hansa_status status);

#endif
