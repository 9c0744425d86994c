#include "archive/base_list.h"

#include "copy/strided.h"
#include "core/error.h"
#include "narrow/recipe.h"

#include <stdio.h>
#include <stdlib.h>

/* From the middle, since files of other formats and embeddings may all start alike. */
enum { FINGERPRINTED_SIZE = 4096 };

typedef struct held_tensor {
    tensor_view view;
    hansa_source source;
} held_tensor;

static hansa_status resolve(const hansa_base *base, uint64_t key, base_match *match) {
    const base_list *list = (const base_list *)base;
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (list->parts[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    *match = (base_match){list->parts + low, 0};
    while (low + match->count < list->count && match->parts[match->count].key == key)
        match->count++;
    return HANSA_OK;
}

static size_t sample_size(const base_part *part) {
    return min_u64(part->size, FINGERPRINTED_SIZE);
}

static uint64_t sample_start(const base_part *part) {
    return (part->size - sample_size(part)) / 2;
}

/* In the parts' first order, since neighbours in an archive can share a chunk. */
static hansa_status take_fingerprint(const base_list *list, uint64_t *fingerprint) {
    const base_part **in_order = malloc((list->count + 1) * sizeof(base_part *));
    if (!in_order)
        return FAIL_MEMORY("a base");
    for (size_t i = 0; i < list->count; i++)
        in_order[list->parts[i].order] = &list->parts[i];
    for (size_t i = 0; i < list->count; i++)
        source_expect(in_order[i]->source, in_order[i]->offset + sample_start(in_order[i]),
                      sample_size(in_order[i]));
    buffer room = {0};
    hansa_status status = HANSA_OK;
    for (size_t i = 0; status == HANSA_OK && i < list->count; i++) {
        const uint8_t *start = NULL;
        size_t size = sample_size(in_order[i]);
        status = hansa_base_view(in_order[i], sample_start(in_order[i]), size, &room, &start);
        *fingerprint += status == HANSA_OK ? hash_bytes(start, size, in_order[i]->key) : 0;
    }
    hansa_buffer_free(&room);
    free(in_order);
    return status;
}

static hansa_status describe(const hansa_base *base, hansa_base_info *info) {
    base_list *list = (base_list *)base;
    info->tensor_count = list->count;
    for (size_t i = 0; i < list->count; i++)
        info->size += list->parts[i].size;
    info->fingerprint = list->fingerprint;
    if (!info->fingerprint) {
        TRY(take_fingerprint(list, &info->fingerprint));
        list->fingerprint = info->fingerprint;
    }
    return HANSA_OK;
}

static void release(hansa_base *base) {
    free(((base_list *)base)->parts);
    free(((base_list *)base)->tensors);
}

static const base_resolver list_resolver = {resolve, describe, release};

hansa_status hansa_base_list_create(size_t count, const char *name, base_list **list) {
    base_list *made = calloc(1, sizeof *made);
    base_part *parts = calloc(count + 1, sizeof *parts);
    if (!made || !parts) {
        free(made);
        free(parts);
        return FAIL_MEMORY("a base");
    }
    made->base.resolver = &list_resolver;
    snprintf(made->base.name, sizeof made->base.name, "%s", name ? name : "");
    made->parts = parts;
    made->count = count;
    *list = made;
    return HANSA_OK;
}

static int compare_parts(const void *first, const void *second) {
    const base_part *a = first;
    const base_part *b = second;
    return a->key != b->key ? compare_u64(a->key, b->key) : compare_u64(a->order, b->order);
}

void hansa_base_list_sort(base_list *list) {
    for (size_t i = 0; i < list->count; i++)
        list->parts[i].order = i;
    qsort(list->parts, list->count, sizeof *list->parts, compare_parts);
}

base_match hansa_base_all_parts(const hansa_base *base) {
    const base_list *list = base && base->resolver == &list_resolver ? (const base_list *)base : NULL;
    return list ? (base_match){list->parts, list->count} : (base_match){0};
}

const tensor_view *hansa_base_only_view(const hansa_base *base) {
    base_match all = hansa_base_all_parts(base);
    return all.count == 1 ? all.parts->view : NULL;
}

/* ---- From a caller's tensors ---- */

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
                                 base_list *list) {
    list->tensors = calloc(list->count + 1, sizeof *list->tensors);
    if (!list->tensors)
        return FAIL_MEMORY("a base");
    for (size_t i = 0; i < list->count; i++) {
        held_tensor *held = &list->tensors[i];
        hansa_text name = names ? names[i] : (hansa_text){"", 0};
        if (name.size)
            REQUIRE_POINTER(name.data);
        TRY(hansa_view_import_named(tensors[i], "the base", &held->view));
        held->source = hansa_view_source(&held->view);
        list->parts[i] = (base_part){.key = hansa_base_key_of_view(name, &held->view),
                                     .source = &held->source,
                                     .size = held->view.nbytes,
                                     .view = &held->view,
                                     .wide = is_wide_type(held->view.type->code) ? held->view.type : NULL};
    }
    hansa_base_list_sort(list);
    return HANSA_OK;
}

hansa_status hansa_base_from_tensors(const hansa_text *names, const hansa_tensor *const *tensors,
                                     size_t count, const char *name, hansa_base **base) {
    REQUIRE_POINTER(base);
    *base = NULL;
    if (count)
        REQUIRE_POINTER(tensors);
    base_list *made = NULL;
    TRY(hansa_base_list_create(count, name, &made));
    hansa_status status = hold_tensors(names, tensors, made);
    if (status == HANSA_OK)
        *base = &made->base;
    else
        hansa_base_close(&made->base);
    return status;
}
