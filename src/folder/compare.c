#include "folder/compare.h"

#include "core/bytes.h"
#include "io/sink.h"

#include <string.h>

/* A sink that takes only the bytes of a source. */
typedef struct comparison {
    hansa_sink sink;
    const hansa_source *expected;
    buffer room;
    bool differs;
} comparison;

static hansa_status they_differ(void) {
    return FAIL(HANSA_ERROR_CORRUPT, "the bytes differ");
}

static hansa_status compare_next(hansa_sink *sink, const uint8_t *data, size_t size) {
    comparison *own = (comparison *)sink;
    const uint8_t *expected = NULL;
    if (size <= own->expected->size - sink->size)
        TRY(hansa_source_view(own->expected, sink->size, size, &own->room, &expected));
    own->differs = !expected || memcmp(expected, data, size) != 0;
    return own->differs ? they_differ() : HANSA_OK;
}

static bool goes_on(void *call, const hansa_progress *progress) {
    (void)progress;
    return hansa_note_activity(call) == HANSA_OK;
}

hansa_status hansa_compare_sources(path_call *call, const hansa_source *plain, hansa_source *other,
                                   const char *other_path, bool is_archive) {
    comparison own = {.sink.write = compare_next, .expected = plain};
    hansa_decompress_options options = {sizeof options, goes_on, call, call->base};
    hansa_status status = is_archive ? hansa_decompress_stream(call->context, other, &own.sink, &options)
                                     : hansa_pour(call, other, &own.sink, false);
    hansa_buffer_free(&own.room);
    if (own.differs || (status == HANSA_OK && own.sink.size != plain->size))
        return they_differ();
    return hansa_blame_path(hansa_advise(call, status), other_path);
}

hansa_status hansa_compare_paths(path_call *call, const char *plain, const char *other, bool is_archive) {
    hansa_source *sources[2] = {NULL, NULL};
    hansa_status status = hansa_source_from_path(plain, &sources[0]);
    if (status == HANSA_OK)
        status = hansa_source_from_path(other, &sources[1]);
    if (status == HANSA_OK)
        status = hansa_source_set_place(sources[1], (file_place){other, call->named_folder.text, ""});
    if (status == HANSA_OK)
        status = hansa_compare_sources(call, sources[0], sources[1], other, is_archive);
    hansa_source_close(sources[0]);
    hansa_source_close(sources[1]);
    return status;
}

typedef struct stretch {
    const input_file *file;
    uint64_t offset;
    const hansa_model *holder; /* if the offset is in a data file of its own */
} stretch;

static hansa_status compare_stretches(path_call *call, const stretch sides[2], uint64_t size, buffer *room) {
    enum { PIECE = 4 << 20 };
    for (uint64_t done = 0, part = 0; done < size; done += part) {
        part = min_u64(size - done, PIECE);
        TRY(hansa_note_activity(call));
        TRY(hansa_buffer_reserve(room, 2 * part));
        for (size_t i = 0; i < 2; i++)
            TRY(hansa_blame_path(hansa_model_read_bytes(
                                     call->context, sides[i].holder ? sides[i].holder : sides[i].file->model,
                                     sides[i].offset + done, room->data + i * part, part),
                                 sides[i].file->path));
        if (memcmp(room->data, room->data + part, part) != 0)
            return they_differ();
    }
    return HANSA_OK;
}

static bool have_same_axes(const int64_t *first, const int64_t *second, int32_t rank) {
    return first && second ? memcmp(first, second, (size_t)rank * sizeof *first) == 0 : first == second;
}

/* Whether the same bytes would mean the same values. */
static bool are_stored_alike(const hansa_model_entry *a, const hansa_model_entry *b) {
    return a->size == b->size && strcmp(a->dtype_name, b->dtype_name) == 0 && a->rank == b->rank &&
           have_same_axes(a->shape, b->shape, a->rank) && have_same_axes(a->strides, b->strides, a->rank) &&
           a->is_big_endian == b->is_big_endian && a->is_varints == b->is_varints;
}

static hansa_status compare_tensor(path_call *call, const input_file *file, const hansa_model_entry *own,
                                   model_files others, buffer *room) {
    for (size_t i = 0; i < others.count; i++) {
        const hansa_model_entry *other = NULL;
        if (hansa_model_find(others.files[i].model, own->name, own->name_size, &other) != HANSA_OK)
            continue;
        if (!are_stored_alike(own, other))
            break;
        return compare_stretches(
            call,
            (stretch[]){{file, own->offset, own->holder}, {&others.files[i], other->offset, other->holder}},
            own->size, room);
    }
    return they_differ();
}

/* 0 if a file may hold tensors that it does not list. */
static size_t count_tensors(model_files model) {
    size_t count = 0;
    for (size_t i = 0; i < model.count; i++) {
        const hansa_model_info *info = hansa_model_get_info(model.files[i].model);
        if (strcmp(info->format, "safetensors") != 0 && (!info->tensor_count || info->other_member_count))
            return 0;
        count += info->tensor_count;
    }
    return count;
}

static hansa_status compare_bytes(path_call *call, model_files first, model_files second, buffer *room) {
    if (first.count != second.count)
        return they_differ();
    for (size_t i = 0; i < first.count; i++) {
        uint64_t size = hansa_model_get_info(first.files[i].model)->size;
        if (size != hansa_model_get_info(second.files[i].model)->size)
            return they_differ();
        TRY(compare_stretches(call, (stretch[]){{&first.files[i], 0, NULL}, {&second.files[i], 0, NULL}},
                              size, room));
    }
    return HANSA_OK;
}

static hansa_status compare_models(path_call *call, model_files first, model_files second, buffer *room) {
    size_t counts[] = {count_tensors(first), count_tensors(second)};
    if (!counts[0] || !counts[1])
        return compare_bytes(call, first, second, room);
    if (counts[0] != counts[1])
        return they_differ();
    for (size_t i = 0; i < first.count; i++) {
        const hansa_model_entry *entry = NULL;
        for (size_t number = 0; (entry = hansa_model_get_entry(first.files[i].model, number)); number++)
            TRY(compare_tensor(call, &first.files[i], entry, second, room));
    }
    return HANSA_OK;
}

hansa_status hansa_compare_models(path_call *call, model_files first, model_files second) {
    buffer room = {0};
    hansa_status status = compare_models(call, first, second, &room);
    hansa_buffer_free(&room);
    return status;
}
