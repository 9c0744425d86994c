/* What a sender holds: sender.c takes tensors in, and outgoing.c makes messages of them. */
#ifndef HANSA_SYNC_SENDER_H
#define HANSA_SYNC_SENDER_H

#include "core/error.h"
#include "sync/piece.h"

typedef struct made_piece {
    buffer payload;
    size_t count;
    uint64_t hash;
    /* In an update, what is needed to undo it. */
    uint8_t *old_values;
    sync_hand *hand;
} made_piece;

/* The copy of one tensor, which tied names share. Once it is added, it has the next version's values. */
typedef struct held_tensor {
    buffer memory;
    tensor_view view;
    uint64_t hash;
    uint64_t next_hash;
    bool is_added;
    made_piece *pieces;
    struct held_tensor *next;
} held_tensor;

typedef struct sender_entry {
    buffer label;
    held_tensor *held;
    held_tensor *tied_to; /* if the update that is being made has untied it */
    bool is_added;
    size_t original; /* in the message that was made */
} sender_entry;

typedef enum sender_state { SENDER_NEW, SENDER_IDLE, SENDER_ADDING, SENDER_HAS_MESSAGE } sender_state;

struct hansa_sync_sender {
    hansa_context *context;
    hansa_sync_options options;
    sender_state state;
    hansa_sync_position position;
    uint64_t first_checksum;
    buffer entries; /* in the order of their names, once it has started */
    held_tensor *helds;
    sync_crew crew;
    message_header header; /* this and the table are of the message that was made */
    buffer stored_table;
};

static inline message_kind update_kind(const hansa_sync_sender *sender) {
    return sender->options.flags & HANSA_SYNC_RELATIVE ? KIND_STEPS : KIND_VALUES;
}

static inline size_t entry_count(const hansa_sync_sender *sender) {
    return sender->entries.size / sizeof(sender_entry);
}

static inline sender_entry *entry_at(const hansa_sync_sender *sender, size_t index) {
    return (sender_entry *)sender->entries.data + index;
}

static inline tensor_label label_of(const sender_entry *entry) {
    return (tensor_label){entry->label.data, entry->label.size};
}

static inline printable printable_name(const sender_entry *entry) {
    hansa_text name = hansa_sync_name_in(label_of(entry));
    return hansa_printable_text(name.data, name.size);
}

/* One piece of a held tensor, and where its values come from, if anywhere. */
typedef struct held_piece {
    held_tensor *held;
    size_t index;
    const tensor_view *given;
} held_piece;

hansa_status hansa_sender_list_pieces(held_tensor *held, const tensor_view *given, buffer *list);

/* What a task over such a list gets. */
typedef struct piece_job {
    message_kind kind;
    const held_piece *pieces;
} piece_job;

hansa_status hansa_sender_run(hansa_sync_sender *sender, const buffer *list, sync_task *task);

/* Of the version that is being made, as far as it has been added. */
uint64_t hansa_sender_checksum(const hansa_sync_sender *sender);

/* Frees the pieces, and makes the sender idle. Unless it `keeps` what was added, that is undone. */
void hansa_sender_settle(hansa_sync_sender *sender, bool keeps);

#endif
