/* Laying the pieces that a sender has made out as a message. */
#include "sync/sender.h"

#include <stdlib.h>
#include <zstd.h>

static bool have_one_payload(const held_tensor *a, const held_tensor *b) {
    for (size_t i = 0; a != b && i < pieces_in(a->view.nbytes); i++) {
        const made_piece *first = &a->pieces[i];
        const made_piece *second = &b->pieces[i];
        if (first->count != second->count || first->payload.size != second->payload.size ||
            (first->count && memcmp(first->payload.data, second->payload.data, first->payload.size) != 0))
            return false;
    }
    return true;
}

typedef struct content_key {
    uint64_t hash;
    size_t entry;
} content_key;

static int compare_keys(const void *first, const void *second) {
    const content_key *a = first;
    const content_key *b = second;
    return a->hash != b->hash ? compare_u64(a->hash, b->hash) : compare_u64(a->entry, b->entry);
}

static uint64_t hash_content(const held_tensor *held, bool with_next) {
    uint64_t fields[] = {held->hash, with_next ? held->next_hash : 0, held->view.type->code};
    return hash_bytes(held->view.shape, (size_t)held->view.rank * sizeof(int64_t),
                      hash_bytes(fields, sizeof fields, 0));
}

/* By their values in the last version and, `with_next`, in the next. The caller frees the result. */
static content_key *sort_by_content(const hansa_sync_sender *sender, bool with_next) {
    content_key *keys = calloc(entry_count(sender), sizeof *keys);
    if (!keys)
        return NULL;
    for (size_t i = 0; i < entry_count(sender); i++)
        keys[i] = (content_key){hash_content(entry_at(sender, i)->held, with_next), i};
    qsort(keys, entry_count(sender), sizeof *keys, compare_keys);
    return keys;
}

/* A tensor that is left out, and was the same as one that has changed, may be frozen or may be tied to it. */
static hansa_status check_left_out(const hansa_sync_sender *sender) {
    content_key *keys = sort_by_content(sender, false);
    if (!keys)
        return FAIL_MEMORY("the list of tensors");
    const sender_entry *left_out = NULL;
    const sender_entry *changed = NULL;
    for (size_t i = 0; i < entry_count(sender) && !(left_out && changed); i++) {
        if (i && keys[i].hash != keys[i - 1].hash)
            left_out = changed = NULL;
        const sender_entry *entry = entry_at(sender, keys[i].entry);
        left_out = entry->held->is_added ? left_out : entry;
        changed = entry->held->next_hash == entry->held->hash ? changed : entry;
    }
    free(keys);
    if (!left_out || !changed)
        return HANSA_OK;
    return FAIL(
        HANSA_ERROR_INVALID_ARGUMENT,
        "tensor '%s' was left out, but had the same values as '%s', which has changed; they may be tied, "
        "so give both",
        printable_name(left_out).text, printable_name(changed).text);
}

/* By content, since tied tensors that a trainer gathers one at a time arrive as separate copies. */
static hansa_status find_originals(const hansa_sync_sender *sender) {
    size_t count = entry_count(sender);
    content_key *keys = sort_by_content(sender, true);
    if (!keys)
        return FAIL_MEMORY("the list of tensors");
    for (size_t i = 0, first = 0; i < count; i++) {
        first = keys[i].hash == keys[first].hash ? first : i;
        sender_entry *entry = entry_at(sender, keys[i].entry);
        const sender_entry *earlier = entry_at(sender, keys[first].entry);
        bool repeats = hansa_sync_labels_agree(label_of(entry), label_of(earlier)) &&
                       have_one_payload(entry->held, earlier->held);
        entry->original = keys[repeats ? first : i].entry;
    }
    free(keys);
    return HANSA_OK;
}

static hansa_status make_table(hansa_sync_sender *sender, buffer *table) {
    message_header *header = &sender->header;
    for (size_t i = 0; i < entry_count(sender); i++) {
        const sender_entry *entry = entry_at(sender, i);
        const held_tensor *held = entry->held;
        TRY(hansa_buffer_append(table, entry->label.data, entry->label.size));
        TRY(hansa_append_number(table, i - entry->original, 4));
        if (entry->original != i)
            continue;
        if (header->kind != KIND_SNAPSHOT)
            TRY(hansa_append_number(table, held->hash, 4));
        for (size_t piece = 0; piece < pieces_in(held->view.nbytes); piece++)
            header->size +=
                (size_t)COUNT_BYTES * (held->pieces[piece].count ? 2 : 1) + held->pieces[piece].payload.size;
    }
    header->table_size = table->size;
    size_t room = ZSTD_compressBound(table->size);
    TRY(hansa_buffer_reserve(&sender->stored_table, room));
    codec_workspace space = {0};
    hansa_status status = hansa_zstd_encode(&space, table->data, table->size, sender->stored_table.data, room,
                                            &header->stored_table_size);
    hansa_workspace_free(&space);
    header->size += header->stored_table_size;
    return status;
}

static hansa_status lay_out(hansa_sync_sender *sender, message_kind kind, size_t *size) {
    bool is_update = kind != KIND_SNAPSHOT;
    hansa_sync_position now = sender->position;
    sender->header =
        (message_header){.kind = kind,
                         .tensor_count = entry_count(sender),
                         .size = MESSAGE_HEADER_SIZE + MESSAGE_CHECK_SIZE,
                         .after = {now.run, now.version + is_update, hansa_sender_checksum(sender)},
                         .checksum_before = is_update ? now.checksum : 0,
                         .first_version = sender->options.version,
                         .first_checksum = sender->first_checksum};
    TRY(find_originals(sender));
    buffer table = {0};
    hansa_status status = make_table(sender, &table);
    hansa_buffer_free(&table);
    *size = sender->header.size;
    sender->state = SENDER_HAS_MESSAGE;
    return status;
}

static hansa_status check_state(const hansa_sync_sender *sender, bool may_be_adding) {
    if (sender->state == SENDER_IDLE || (sender->state == SENDER_ADDING && may_be_adding))
        return HANSA_OK;
    return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s",
                sender->state == SENDER_NEW      ? "the sender has not started"
                : sender->state == SENDER_ADDING ? "there can be no snapshot while an update is being made"
                                                 : "a message was made, and never taken");
}

static hansa_status make_update(hansa_sync_sender *sender, bool partial, size_t *size) {
    REQUIRE_POINTER(size);
    TRY(check_state(sender, true));
    for (size_t i = 0; !partial && i < entry_count(sender); i++)
        if (!entry_at(sender, i)->held->is_added)
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                        "tensor '%s' was not given; if it has not changed, make a partial update",
                        printable_name(entry_at(sender, i)).text);
    if (partial)
        TRY(check_left_out(sender));
    return lay_out(sender, update_kind(sender), size);
}

hansa_status hansa_sync_make_update(hansa_sync_sender *sender, bool partial, size_t *size) {
    REQUIRE_POINTER(sender);
    hansa_status status = make_update(sender, partial, size);
    if (status != HANSA_OK)
        hansa_sync_abandon(sender);
    return status;
}

static hansa_status compress_piece(void *job, size_t item, sync_hand *hand) {
    held_piece piece = ((const piece_job *)job)->pieces[item];
    piece_place place = place_of_piece(&piece.held->view, piece.index);
    made_piece *made = &piece.held->pieces[piece.index];
    made->count = place.size / (place.view->element_bits / 8);
    /* Pages that are never touched cost nothing, and growing would copy. */
    TRY(hansa_buffer_reserve(&made->payload,
                             place.size + divide_up(place.size, SPAN_SIZE) * SPAN_HEADER_SIZE));
    return hansa_spans_encode(hand, place, &made->payload);
}

hansa_status hansa_sync_make_snapshot(hansa_sync_sender *sender, size_t *size) {
    REQUIRE_POINTER(sender);
    REQUIRE_POINTER(size);
    TRY(check_state(sender, false));
    buffer list = {0};
    hansa_status status = HANSA_OK;
    for (held_tensor *held = sender->helds; held && status == HANSA_OK; held = held->next)
        status = hansa_sender_list_pieces(held, NULL, &list);
    if (status == HANSA_OK)
        status = hansa_sender_run(sender, &list, compress_piece);
    if (status == HANSA_OK)
        status = lay_out(sender, KIND_SNAPSHOT, size);
    if (status != HANSA_OK)
        hansa_sync_abandon(sender);
    hansa_buffer_free(&list);
    return status;
}

/* Each piece is freed once it is written, so that a snapshot is not in memory twice. */
static uint8_t *move_pieces(held_tensor *held, uint8_t *out, const hash_kernels *hash, hash_state *state) {
    for (size_t i = 0; i < pieces_in(held->view.nbytes); i++) {
        made_piece *piece = &held->pieces[i];
        uint8_t *start = out;
        out = store_le(out, piece->count, COUNT_BYTES);
        if (piece->count) {
            out = store_le(out, piece->payload.size, COUNT_BYTES);
            out = (uint8_t *)memcpy(out, piece->payload.data, piece->payload.size) + piece->payload.size;
        }
        hash->add(state, start, (size_t)(out - start));
        hansa_buffer_free(&piece->payload);
    }
    return out;
}

hansa_status hansa_sync_take(hansa_sync_sender *sender, void *out, size_t capacity) {
    REQUIRE_POINTER(sender);
    REQUIRE_POINTER(out);
    const message_header *header = &sender->header;
    if (sender->state != SENDER_HAS_MESSAGE)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "no message has been made");
    if (capacity < header->size)
        return FAIL(HANSA_ERROR_BUFFER_TOO_SMALL, "the message has %zu bytes, and the buffer only %zu",
                    (size_t)header->size, capacity);
    hansa_sync_write_header(header, out);
    uint8_t *next = (uint8_t *)out + MESSAGE_HEADER_SIZE;
    next = (uint8_t *)memcpy(next, sender->stored_table.data, header->stored_table_size) +
           header->stored_table_size;
    const hash_kernels *hash = hash_kernels_for(hansa_isa_level());
    hash_state state;
    hash->start(&state);
    hash->add(&state, out, MESSAGE_HEADER_SIZE + header->stored_table_size);
    for (size_t i = 0; i < entry_count(sender); i++)
        if (entry_at(sender, i)->original == i)
            next = move_pieces(entry_at(sender, i)->held, next, hash, &state);
    store_le(next, hash->finish(&state), MESSAGE_CHECK_SIZE);
    sender->position = header->after;
    hansa_sender_settle(sender, true);
    return HANSA_OK;
}
