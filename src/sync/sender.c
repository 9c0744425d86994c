#include "sync/sender.h"

#include "os/files.h"
#include "os/memory.h"
#include "sync/passes.h"
#include "sync/ties.h"

#include <stdlib.h>

static bool is_wide_float(const dtype_info *type) {
    return type && type->kind == KIND_FLOAT && type->bits >= 16;
}

hansa_status hansa_sync_sender_create(hansa_context *context, const hansa_sync_options *options,
                                      hansa_sync_sender **sender) {
    REQUIRE_POINTER(sender);
    *sender = NULL;
    hansa_sync_options ours = HANSA_SYNC_OPTIONS_INIT;
    if (options)
        TRY(hansa_import_struct(&ours, sizeof ours, options, SIZE_THROUGH(hansa_sync_options, flags),
                                "hansa_sync_options"));
    if (ours.dtype != HANSA_UNDEFINED && !is_wide_float(hansa_dtype_info(ours.dtype)))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "dtype must be a float of 16 bits or more; narrower types need scales, so quantise the "
                    "weights first");
    if (ours.flags & ~HANSA_SYNC_RELATIVE)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "the flags 0x%x need a newer version of Hansa",
                    (unsigned)ours.flags);
    if (ours.version > INT64_MAX)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the version must be below 2^63");
    *sender = calloc(1, sizeof **sender);
    if (!*sender)
        return FAIL_MEMORY("a sender");
    (*sender)->context = context;
    (*sender)->options = ours;
    return HANSA_OK;
}

static void free_held(held_tensor *held) {
    if (!held)
        return;
    hansa_buffer_free(&held->memory);
    free(held->pieces);
    free(held);
}

static void forget_tensors(hansa_sync_sender *sender) {
    for (size_t i = 0; i < entry_count(sender); i++)
        hansa_buffer_free(&entry_at(sender, i)->label);
    hansa_buffer_free(&sender->entries);
    while (sender->helds) {
        held_tensor *held = sender->helds;
        sender->helds = held->next;
        free_held(held);
    }
}

void hansa_sync_sender_destroy(hansa_sync_sender *sender) {
    if (!sender)
        return;
    hansa_sender_settle(sender, true);
    forget_tensors(sender);
    hansa_crew_free(&sender->crew);
    hansa_buffer_free(&sender->stored_table);
    free(sender);
}

hansa_sync_position hansa_sync_sender_position(const hansa_sync_sender *sender) {
    return sender ? sender->position : (hansa_sync_position){0};
}

/* `view` may be a copy of the held tensor. */
static void undo_pieces(const held_tensor *held, const tensor_view *view) {
    for (size_t i = 0; i < pieces_in(view->nbytes); i++) {
        const made_piece *made = &held->pieces[i];
        message_piece piece = {made->payload.data, (uint32_t)made->payload.size, (uint32_t)made->count};
        if (made->old_values)
            hansa_changes_undo(made->hand, &piece, place_of_piece(view, i), made->old_values);
    }
}

void hansa_sender_settle(hansa_sync_sender *sender, bool keeps) {
    for (held_tensor *held = sender->helds; held; held = held->next) {
        if (!keeps)
            undo_pieces(held, &held->view);
        held->hash = held->next_hash = keeps ? held->next_hash : held->hash;
        held->is_added = false;
        for (size_t i = 0; i < pieces_in(held->view.nbytes); i++) {
            hansa_buffer_free(&held->pieces[i].payload);
            free(held->pieces[i].old_values);
            held->pieces[i] = (made_piece){0};
        }
    }
    for (size_t i = 0; i < entry_count(sender); i++) {
        sender_entry *entry = entry_at(sender, i);
        if (entry->tied_to && !keeps) {
            /* Copies that were made by untying are the latest. */
            held_tensor *copy = sender->helds;
            sender->helds = copy->next;
            free_held(copy);
            entry->held = entry->tied_to;
        }
        entry->tied_to = NULL;
        entry->is_added = false;
    }
    sender->state = SENDER_IDLE;
}

void hansa_sync_abandon(hansa_sync_sender *sender) {
    if (sender && sender->state == SENDER_NEW)
        forget_tensors(sender);
    else if (sender)
        hansa_sender_settle(sender, false);
}

hansa_status hansa_sender_list_pieces(held_tensor *held, const tensor_view *given, buffer *list) {
    for (held_piece piece = {held, 0, given}; piece.index < pieces_in(held->view.nbytes); piece.index++)
        TRY(hansa_buffer_append(list, &piece, sizeof piece));
    return HANSA_OK;
}

hansa_status hansa_sender_run(hansa_sync_sender *sender, const buffer *list, sync_task *task) {
    piece_job job = {update_kind(sender), (const held_piece *)list->data};
    size_t count = list->size / sizeof *job.pieces;
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += size_of_piece(job.pieces[i].held->view.nbytes, job.pieces[i].index);
    return hansa_crew_run(sender->context, &sender->crew, count, size, task, &job);
}

uint64_t hansa_sender_checksum(const hansa_sync_sender *sender) {
    uint64_t checksum = 0;
    for (size_t i = 0; i < entry_count(sender); i++)
        checksum +=
            hansa_sync_tensor_term(label_of(entry_at(sender, i)), entry_at(sender, i)->held->next_hash);
    return checksum;
}

static hansa_status copy_piece(void *job, size_t item, sync_hand *hand) {
    held_piece piece = ((const piece_job *)job)->pieces[item];
    return hansa_piece_copy(hand, piece.given, place_of_piece(&piece.held->view, piece.index),
                            &piece.held->pieces[piece.index].hash);
}

static hansa_status compare_piece(void *argument, size_t item, sync_hand *hand) {
    const piece_job *job = argument;
    held_piece piece = job->pieces[item];
    const tensor_view *view = &piece.held->view;
    piece_place place = place_of_piece(view, piece.index);
    made_piece *made = &piece.held->pieces[piece.index];
    TRY(hansa_piece_compare(hand, piece.given, place, &made->count, &made->hash));
    if (!made->count)
        return HANSA_OK;
    size_t size = made->count * view->element_bits / 8;
    hansa_status status = hansa_changes_encode(hand, view->type, job->kind, made->count, &made->payload);
    if (status == HANSA_OK && !(made->old_values = malloc(size)))
        status = FAIL_MEMORY("the values that an update replaces");
    if (status == HANSA_OK)
        memcpy(made->old_values, hand->old_values.data, size);
    else
        hansa_changes_restore(hand, place, hand->old_values.data);
    made->hand = hand;
    return status;
}

/* With the shape of `model`, and no values yet. */
static hansa_status hold(hansa_sync_sender *sender, const tensor_view *model, const dtype_info *type,
                         held_tensor **result) {
    size_t size = 0;
    held_tensor *held = NULL;
    if (!__builtin_mul_overflow((size_t)model->count, (size_t)type->bits / 8, &size) && size < PTRDIFF_MAX)
        held = calloc(1, sizeof *held);
    /* An empty tensor still needs an address. */
    if (held && hansa_buffer_reserve(&held->memory, max_u64(size, 1)) == HANSA_OK)
        held->pieces = calloc(pieces_in(size) + 1, sizeof *held->pieces);
    if (!held || !held->pieces) {
        free_held(held);
        return FAIL_MEMORY("the sender's copy of the weights");
    }
    tensor_view typed = *model;
    typed.type = type;
    typed.element_bits = type->bits;
    typed.nbytes = size;
    held->view = hansa_view_dense_like(&typed, held->memory.data);
    os_prefer_huge_pages(held->view.data, size);
    held->next = sender->helds;
    *result = sender->helds = held;
    return HANSA_OK;
}

/* In both, *held is what the last name was added to if it has the same view, and else NULL. */
static hansa_status enter_first(hansa_sync_sender *sender, hansa_text name, const tensor_view *given,
                                held_tensor **held) {
    if (entry_count(sender) == MOST_SYNC_TENSORS)
        return FAIL(HANSA_ERROR_LIMIT, "there are more than %d tensors", MOST_SYNC_TENSORS);
    bool casts = sender->options.dtype != HANSA_UNDEFINED && is_wide_float(given->type);
    if (!*held)
        TRY(hold(sender, given, casts ? hansa_dtype_info(sender->options.dtype) : given->type, held));
    TRY(hansa_buffer_append(&sender->entries, &(sender_entry){.held = *held}, sizeof(sender_entry)));
    return hansa_sync_append_label(&entry_at(sender, entry_count(sender) - 1)->label, name, &(*held)->view);
}

static int compare_name_with_entry(const void *name, const void *entry) {
    return compare_text(*(const hansa_text *)name, hansa_sync_name_in(label_of(entry)));
}

static int compare_entries(const void *a, const void *b) {
    hansa_text name = hansa_sync_name_in(label_of(a));
    return compare_name_with_entry(&name, b);
}

static hansa_status find_entry(const hansa_sync_sender *sender, hansa_text name, const tensor_view *given,
                               sender_entry **found) {
    sender_entry *entry = *found =
        bsearch(&name, sender->entries.data, entry_count(sender), sizeof *entry, compare_name_with_entry);
    if (!entry)
        return FAIL(
            HANSA_ERROR_INVALID_ARGUMENT,
            "tensor '%s' is not among those that the sender began with; other tensors need a new sender",
            PRINTABLE(name));
    if (entry->is_added)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "tensor '%s' was given twice", printable_name(entry).text);
    const tensor_view *held = &entry->held->view;
    bool casts = is_wide_float(given->type) && is_wide_float(held->type) &&
                 (given->type->bits > held->type->bits || held->type->code == sender->options.dtype);
    if (!hansa_views_have_one_shape(given, held) || (given->type != held->type && !casts))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "tensor '%s' is %s, but the sender began with %s",
                    printable_name(entry).text, hansa_view_text(given).text, hansa_view_text(held).text);
    entry->is_added = true;
    return HANSA_OK;
}

/* For a name that was tied, and now comes with values of its own: a copy of the last version. */
static hansa_status untie(hansa_sync_sender *sender, sender_entry *entry) {
    held_tensor *shared = entry->held;
    TRY(hold(sender, &shared->view, shared->view.type, &entry->held));
    entry->tied_to = shared;
    memcpy(entry->held->view.data, shared->view.data, shared->view.nbytes);
    undo_pieces(shared, &entry->held->view);
    entry->held->hash = entry->held->next_hash = shared->hash;
    return HANSA_OK;
}

static hansa_status enter_next(hansa_sync_sender *sender, hansa_text name, const tensor_view *given,
                               held_tensor **held) {
    sender_entry *entry = NULL;
    TRY(find_entry(sender, name, given, &entry));
    if (entry->held != *held && entry->held->is_added)
        TRY(untie(sender, entry));
    *held = entry->held;
    return HANSA_OK;
}

static hansa_status add_views(hansa_sync_sender *sender, const named_views *given, buffer *list) {
    bool is_first = sender->state == SENDER_NEW;
    held_tensor *held = NULL;
    for (size_t i = 0; i < given->count; i++) {
        const named_view *each = given->by_place[i];
        held = each->is_tied_to_previous ? held : NULL;
        TRY((is_first ? enter_first : enter_next)(sender, each->name, &each->view, &held));
        if (held->is_added)
            continue;
        held->is_added = true;
        held->next_hash = 0;
        TRY(hansa_sender_list_pieces(held, &each->view, list));
    }
    TRY(hansa_sender_run(sender, list, is_first ? copy_piece : compare_piece));
    const held_piece *pieces = (const held_piece *)list->data;
    for (size_t i = 0; i < list->size / sizeof *pieces; i++)
        pieces[i].held->next_hash += pieces[i].held->pieces[pieces[i].index].hash;
    return HANSA_OK;
}

hansa_status hansa_sync_add(hansa_sync_sender *sender, const hansa_text *names,
                            const hansa_tensor *const *tensors, size_t count) {
    REQUIRE_POINTER(sender);
    named_views given = {0};
    buffer list = {0};
    hansa_status status = sender->state == SENDER_HAS_MESSAGE
                              ? FAIL(HANSA_ERROR_INVALID_ARGUMENT, "a message was made, and never taken")
                              : hansa_named_views_import(names, tensors, count, &given);
    if (status == HANSA_OK)
        status = add_views(sender, &given, &list);
    if (status != HANSA_OK)
        hansa_sync_abandon(sender);
    else if (sender->state == SENDER_IDLE)
        sender->state = SENDER_ADDING;
    hansa_buffer_free(&list);
    hansa_named_views_free(&given);
    return status;
}

hansa_status hansa_sync_start(hansa_sync_sender *sender) {
    REQUIRE_POINTER(sender);
    if (sender->state != SENDER_NEW)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the sender has started already");
    if (!entry_count(sender))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "there are no tensors to send");
    qsort(sender->entries.data, entry_count(sender), sizeof(sender_entry), compare_entries);
    size_t table_size = 0;
    for (size_t i = 0; i < entry_count(sender); i++) {
        if (i && !compare_entries(entry_at(sender, i - 1), entry_at(sender, i)))
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "tensor '%s' was given twice",
                        printable_name(entry_at(sender, i)).text);
        table_size += entry_at(sender, i)->label.size + 2 * sizeof(uint32_t);
    }
    if (table_size > LARGEST_SYNC_TABLE)
        return FAIL(HANSA_ERROR_LIMIT, "the tensors' names and shapes take more than %d bytes",
                    LARGEST_SYNC_TABLE);
    hansa_sender_settle(sender, true);
    sender->first_checksum = hansa_sender_checksum(sender);
    uint64_t run = hash_bytes(&sender, sizeof(void *), hansa_fresh_number());
    sender->position = (hansa_sync_position){run ? run : 1, sender->options.version, sender->first_checksum};
    return HANSA_OK;
}
