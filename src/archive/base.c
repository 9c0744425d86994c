#include "archive/base.h"

#include "archive/range.h"
#include "copy/strided.h"
#include "core/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* From the middle, since files of other formats and embeddings may all start alike. */
enum { FINGERPRINTED_SIZE = 4096 };

typedef struct held_tensor {
    tensor_view view;
    hansa_source source;
} held_tensor;

hansa_status hansa_base_create(size_t count, const char *name, hansa_base **base) {
    hansa_base *made = calloc(1, sizeof *made);
    base_part *parts = calloc(count + 1, sizeof *parts);
    if (!made || !parts) {
        free(made);
        free(parts);
        return FAIL_MEMORY("a base");
    }
    snprintf(made->name, sizeof made->name, "%s", name ? name : "");
    made->parts = parts;
    made->count = count;
    *base = made;
    return HANSA_OK;
}

void hansa_base_close(hansa_base *base) {
    if (base) {
        if (base->owner)
            base->release_owner(base->owner);
        free(base->parts);
        free(base->tensors);
    }
    free(base);
}

static int compare_parts(const void *first, const void *second) {
    const base_part *a = first;
    const base_part *b = second;
    return a->key != b->key ? compare_u64(a->key, b->key) : compare_u64(a->order, b->order);
}

void hansa_base_sort(hansa_base *base) {
    for (size_t i = 0; i < base->count; i++)
        base->parts[i].order = i;
    qsort(base->parts, base->count, sizeof *base->parts, compare_parts);
}

uint64_t hansa_base_key(hansa_text name, hansa_dtype dtype, int32_t rank, const int64_t *shape,
                        uint64_t size) {
    uint64_t facts[] = {(uint64_t)dtype, size};
    uint64_t key = hash_bytes(facts, sizeof facts, hash_bytes(name.data, name.size, 0));
    return hash_bytes(shape, (size_t)rank * sizeof *shape, key);
}

base_match hansa_base_find(const hansa_base *base, uint64_t key) {
    if (!base)
        return (base_match){0};
    size_t low = 0;
    for (size_t high = base->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (base->parts[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    base_match match = {base->parts + low, 0};
    while (low + match.count < base->count && match.parts[match.count].key == key)
        match.count++;
    return match;
}

static hansa_status gather_at(const hansa_source *source, uint64_t offset, uint8_t *out, size_t size) {
    hansa_gather(source->user, offset, out, size);
    return HANSA_OK;
}

hansa_source hansa_view_source(const tensor_view *view) {
    return view_is_flat(view)
               ? hansa_memory_source(view_first_byte(view), view->nbytes)
               : (hansa_source){.read_at = gather_at, .user = (void *)view, .size = view->nbytes};
}

static hansa_status hold_tensors(const hansa_text *names, const hansa_tensor *const *tensors,
                                 hansa_base *base) {
    base->tensors = calloc(base->count + 1, sizeof *base->tensors);
    if (!base->tensors)
        return FAIL_MEMORY("a base");
    for (size_t i = 0; i < base->count; i++) {
        held_tensor *held = &base->tensors[i];
        hansa_text name = names ? names[i] : (hansa_text){"", 0};
        if (name.size)
            REQUIRE_POINTER(name.data);
        TRY(hansa_view_import_named(tensors[i], "the base", &held->view));
        held->source = hansa_view_source(&held->view);
        base->parts[i] = (base_part){.key = base_key_of_view(name, &held->view),
                                     .source = &held->source,
                                     .size = held->view.nbytes,
                                     .view = &held->view};
    }
    hansa_base_sort(base);
    return HANSA_OK;
}

hansa_status hansa_base_from_tensors(const hansa_text *names, const hansa_tensor *const *tensors,
                                     size_t count, const char *name, hansa_base **base) {
    REQUIRE_POINTER(base);
    *base = NULL;
    if (count)
        REQUIRE_POINTER(tensors);
    hansa_base *made = NULL;
    TRY(hansa_base_create(count, name, &made));
    hansa_status status = hold_tensors(names, tensors, made);
    if (status == HANSA_OK)
        *base = made;
    else
        hansa_base_close(made);
    return status;
}

static hansa_status read_archived(base_reader *reader, const base_part *part, uint64_t offset, size_t size,
                                  const uint8_t **data) {
    if (!reader->archives && !(reader->archives = calloc(1, sizeof *reader->archives)))
        return FAIL_MEMORY("reading it");
    TRY(hansa_buffer_reserve(&reader->room, max_u64(size, 1)));
    *data = reader->room.data;
    return hansa_range_read(reader->archives, part->archive, offset, reader->room.data, size, false);
}

hansa_status hansa_base_view(base_reader *reader, const base_part *part, uint64_t offset, size_t size,
                             const uint8_t **data) {
    hansa_status status =
        part->archive ? read_archived(reader, part, part->offset + offset, size, data)
                      : hansa_source_view(part->source, part->offset + offset, size, &reader->room, data);
    if (status == HANSA_OK)
        return HANSA_OK;
    return FAIL(status == HANSA_ERROR_CORRUPT ? HANSA_ERROR_WRONG_BASE : status, "in the base: %s",
                hansa_last_error());
}

void hansa_base_reader_free(base_reader *reader) {
    if (reader->archives)
        hansa_range_reader_free(reader->archives);
    free(reader->archives);
    hansa_buffer_free(&reader->room);
}

/* In the parts' first order, since neighbours in an archive can share a chunk. */
static hansa_status take_fingerprint(const hansa_base *base, uint64_t *fingerprint) {
    const base_part **in_order = malloc((base->count + 1) * sizeof(base_part *));
    if (!in_order)
        return FAIL_MEMORY("a base");
    for (size_t i = 0; i < base->count; i++)
        in_order[base->parts[i].order] = &base->parts[i];
    base_reader reader = {0};
    hansa_status status = HANSA_OK;
    for (size_t i = 0; status == HANSA_OK && i < base->count; i++) {
        const uint8_t *start = NULL;
        size_t size = min_u64(in_order[i]->size, FINGERPRINTED_SIZE);
        status = hansa_base_view(&reader, in_order[i], (in_order[i]->size - size) / 2, size, &start);
        *fingerprint += status == HANSA_OK ? hash_bytes(start, size, in_order[i]->key) : 0;
    }
    hansa_base_reader_free(&reader);
    free(in_order);
    return status;
}

hansa_status hansa_base_describe(const hansa_base *base, hansa_base_info *info) {
    *info =
        (hansa_base_info){.name = base->name, .tensor_count = base->count, .fingerprint = base->fingerprint};
    for (size_t i = 0; i < base->count; i++)
        info->size += base->parts[i].size;
    if (!info->fingerprint) {
        TRY(take_fingerprint(base, &info->fingerprint));
        ((hansa_base *)base)->fingerprint = info->fingerprint;
    }
    return HANSA_OK;
}

typedef struct base_text {
    char text[sizeof(printable) + 100];
} base_text;

static base_text text_of(const hansa_base_info *info) {
    base_text result;
    snprintf(result.text, sizeof result.text,
             "%s%s%s(%" PRIu64 " tensor%s, %" PRIu64 " bytes, fingerprint %016" PRIx64 ")",
             *info->name ? "'" : "", hansa_printable(info->name).text, *info->name ? "' " : "",
             info->tensor_count, info->tensor_count == 1 ? "" : "s", info->size, info->fingerprint);
    return result;
}

hansa_status hansa_refuse_base(const hansa_base_info *needed, const hansa_base *given, const char *fault) {
    base_text wanted = needed ? text_of(needed) : (base_text){"that it was made from"};
    if (!given)
        return FAIL(HANSA_ERROR_WRONG_BASE, "this delta needs the base %s, and none was given", wanted.text);
    hansa_base_info info;
    TRY(hansa_base_describe(given, &info));
    return FAIL(HANSA_ERROR_WRONG_BASE, "this delta needs the base %s, but the one given, %s, %s",
                wanted.text, text_of(&info).text, fault);
}
