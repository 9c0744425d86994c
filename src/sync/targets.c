#include "sync/targets.h"

#include "core/error.h"

#include <stdlib.h>

#define FAIL_OTHER_MODEL(format, ...)                                                                        \
    FAIL(HANSA_ERROR_WRONG_BASE,                                                                             \
         "the update is for other weights: " format "; give the sender and the receiver "                    \
         "the same tensors",                                                                                 \
         __VA_ARGS__)

static int compare_name_with_entry(const void *name, const void *entry) {
    return compare_text(*(const hansa_text *)name, ((const message_entry *)entry)->shown.name);
}

static hansa_status check_label(const message_entry *entry, const named_view *given) {
    hansa_tensor tensor = {sizeof tensor, .dtype = entry->shown.dtype, .rank = entry->shown.rank,
                           .shape = entry->shown.shape};
    tensor_view sent;
    TRY(hansa_view_import_shape(&tensor, &sent));
    if (!hansa_views_have_one_shape(&sent, &given->view))
        return FAIL_OTHER_MODEL("tensor '%s' is %s in it, and %s here", PRINTABLE(given->name),
                                hansa_view_text(&sent).text, hansa_view_text(&given->view).text);
    if (sent.type != given->view.type)
        return FAIL(
            HANSA_ERROR_WRONG_BASE,
            "the update is for other weights: tensor '%s' is %s in it, and %s here; give the sender the "
            "type that is served",
            PRINTABLE(given->name), sent.type->name, given->view.type->name);
    return HANSA_OK;
}

static hansa_status match_name(const hansa_sync_message *message, sync_targets *result, sync_target *target,
                               const named_view *given) {
    const message_entry *entry = bsearch(&given->name, message->entries, message->header.tensor_count,
                                         sizeof *entry, compare_name_with_entry);
    if (!entry)
        return HANSA_OK;
    TRY(check_label(entry, given));
    const sync_target **slot = &result->by_entry[entry - message->entries];
    if (*slot)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "tensor '%s' was given twice", PRINTABLE(given->name));
    if (target->entry && target->entry->original != entry->original)
        return FAIL_OTHER_MODEL("tensors '%s' and '%s' are tied here, but differ in it",
                                PRINTABLE(target->entry->shown.name), PRINTABLE(given->name));
    target->entry = target->entry ? target->entry : entry;
    *slot = target;
    return HANSA_OK;
}

/* A name that the receiver lacks is stood for by another with the same values. Returns one that is not. */
static const message_entry *cover_entries(const hansa_sync_message *message, sync_targets *result) {
    for (size_t i = 0; i < result->count; i++) {
        const message_entry *entry = result->targets[i].entry;
        if (entry && !result->by_entry[entry->original - message->entries])
            result->by_entry[entry->original - message->entries] = &result->targets[i];
    }
    for (size_t i = 0; i < message->header.tensor_count; i++) {
        const message_entry *entry = &message->entries[i];
        if (!result->by_entry[i])
            result->by_entry[i] = result->by_entry[entry->original - message->entries];
        if (!result->by_entry[i])
            return entry;
    }
    return NULL;
}

/* A name from each side shows a prefix that only one has, as torch.compile and PEFT add. */
static hansa_status check_names(const hansa_sync_message *message, sync_targets *result) {
    const message_entry *absent = cover_entries(message, result);
    for (const sync_target *target = result->targets; target < result->targets + result->count; target++) {
        if (!target->entry && absent)
            return FAIL_OTHER_MODEL("it has no tensor '%s', and has '%s', which is not here",
                                    PRINTABLE(target->given->name), PRINTABLE(absent->shown.name));
        if (!target->entry)
            return FAIL_OTHER_MODEL("it has no tensor '%s'", PRINTABLE(target->given->name));
    }
    return absent ? FAIL_OTHER_MODEL("it has a tensor '%s', which is not here", PRINTABLE(absent->shown.name))
                  : HANSA_OK;
}

hansa_status hansa_sync_match(const hansa_sync_message *message, const hansa_text *names,
                              const hansa_tensor *const *tensors, size_t count, sync_targets *result) {
    *result = (sync_targets){0};
    TRY(hansa_named_views_import(names, tensors, count, &result->given));
    result->targets = calloc(count + 1, sizeof *result->targets);
    result->by_entry = calloc(message->header.tensor_count, sizeof(sync_target *));
    if (!result->targets || !result->by_entry)
        return FAIL_MEMORY("the list of tensors");
    for (size_t i = 0; i < count; i++) {
        const named_view *given = result->given.by_place[i];
        if (!given->is_tied_to_previous)
            result->targets[result->count++].given = given;
        TRY(match_name(message, result, &result->targets[result->count - 1], given));
    }
    TRY(hansa_named_views_check_apart(&result->given));
    return check_names(message, result);
}

void hansa_sync_targets_free(sync_targets *targets) {
    hansa_named_views_free(&targets->given);
    free(targets->targets);
    free(targets->by_entry);
}
