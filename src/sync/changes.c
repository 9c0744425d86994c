/* A message's changes as plain arrays. */
#include "core/error.h"
#include "sync/piece.h"

#include <stdlib.h>

typedef struct reading {
    const hansa_sync_message *message;
    const message_entry *entry;
    size_t *starts; /* of each piece, among the changes */
    int64_t *places;
    tensor_view values;
} reading;

static hansa_status read_piece(void *argument, size_t index, sync_hand *hand) {
    const reading *job = argument;
    const message_piece *piece = piece_of(job->message, job->entry, index);
    size_t width = job->entry->width;
    uint64_t hash = 0;
    if (job->message->info.is_snapshot)
        return hansa_spans_decode(hand, piece, place_of_piece(&job->values, index), true, &hash);
    if (!piece->count)
        return HANSA_OK;
    TRY(hansa_changes_decode(hand, piece, size_of_piece(job->entry->size, index), width, KIND_VALUES));
    size_t start = job->starts[index];
    const uint32_t *places = (const uint32_t *)hand->places.data;
    for (size_t i = 0, first = index * PIECE_SIZE / width; i < piece->count; i++)
        store_le((uint8_t *)job->places + (start + i) * sizeof(int64_t), first + places[i], sizeof(int64_t));
    memcpy(job->values.data + start * width, hand->values.data, piece->count * width);
    return HANSA_OK;
}

hansa_status hansa_sync_read_changes(hansa_context *context, const hansa_sync_message *message, size_t index,
                                     int64_t *places, void *values, size_t capacity) {
    REQUIRE_POINTER(message);
    if (index >= message->header.tensor_count)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "there is no tensor %zu among the update's %zu", index,
                    message->header.tensor_count);
    if (message->info.is_relative)
        return FAIL(
            HANSA_ERROR_UNSUPPORTED,
            "the update is relative: it holds differences, which are of use only beside the old weights; "
            "make the sender without that option");
    const message_entry *entry = &message->entries[index];
    size_t count = (size_t)entry->shown.changes;
    if (capacity < count)
        return FAIL(HANSA_ERROR_BUFFER_TOO_SMALL, "there are %zu changes, and room for %zu", count, capacity);
    if (!count)
        return HANSA_OK;
    if (!message->info.is_snapshot)
        REQUIRE_POINTER(places);
    reading job = {message, entry, .places = places};
    hansa_tensor tensor = {sizeof tensor,      values, count * entry->width,          0,
                           entry->shown.dtype, 1,      .shape = &entry->shown.changes};
    TRY(hansa_view_import_named(&tensor, "values", &job.values));
    size_t pieces = pieces_in(entry->size);
    job.starts = calloc(pieces, sizeof *job.starts);
    if (!job.starts)
        return FAIL_MEMORY("the list of pieces");
    for (size_t i = 1; i < pieces; i++)
        job.starts[i] = job.starts[i - 1] + piece_of(message, entry, i - 1)->count;
    sync_crew crew = {0};
    hansa_status status = hansa_crew_run(context, &crew, pieces, count * sizeof(int64_t), read_piece, &job);
    hansa_crew_free(&crew);
    free(job.starts);
    return hansa_sync_blame_message(status);
}
