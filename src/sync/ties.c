#include "sync/ties.h"

#include "copy/strided.h"
#include "copy/views.h"
#include "core/error.h"

#include <stdlib.h>

static int compare_places(const void *first, const void *second) {
    const named_view *a = *(const named_view *const *)first;
    const named_view *b = *(const named_view *const *)second;
    int order = compare_u64((uintptr_t)a->start, (uintptr_t)b->start);
    order = order ? order : compare_u64(a->span, b->span);
    return order ? order : compare_u64((uintptr_t)a, (uintptr_t)b);
}

static bool are_tied(const tensor_view *a, const tensor_view *b) {
    return a->count && a->type == b->type && hansa_views_have_one_shape(a, b) && hansa_views_coincide(a, b);
}

hansa_status hansa_named_views_import(const hansa_text *names, const hansa_tensor *const *tensors,
                                      size_t count, named_views *list) {
    *list = (named_views){count, NULL, NULL};
    if (count > MOST_SYNC_TENSORS)
        return FAIL(HANSA_ERROR_LIMIT, "there are more than %d tensors", MOST_SYNC_TENSORS);
    if (!count)
        return HANSA_OK;
    REQUIRE_POINTER(names);
    REQUIRE_POINTER(tensors);
    list->views = malloc(count * sizeof *list->views);
    list->by_place = malloc(count * sizeof(named_view *));
    if (!list->views || !list->by_place)
        return FAIL_MEMORY("the list of tensors");
    for (size_t i = 0; i < count; i++) {
        named_view *each = list->by_place[i] = &list->views[i];
        TRY(hansa_sync_import(names[i], tensors[i], &each->view));
        each->name = names[i];
        each->start = NULL;
        each->span = each->view.count ? hansa_view_span(&each->view, &each->start) : 0;
    }
    qsort(list->by_place, count, sizeof(named_view *), compare_places);
    for (size_t i = 0; i < count; i++)
        list->by_place[i]->is_tied_to_previous =
            i && are_tied(&list->by_place[i - 1]->view, &list->by_place[i]->view);
    return HANSA_OK;
}

void hansa_named_views_free(named_views *list) {
    free(list->views);
    free(list->by_place);
}

/* Marks the view's bytes in a shadow of the memory from `start` on. False if one was marked already. */
static bool claim_bytes(const named_view *each, const uint8_t *start, uint8_t *shadow) {
    static const uint8_t unmarked[4096];
    uint8_t marks[sizeof unmarked];
    tensor_view view = each->view;
    view.offset -= (each->start - view.data) / (view.element_bits / 8);
    view.data = shadow + (each->start - start);
    view.size = each->span;
    for (size_t at = 0; at < view.nbytes; at += sizeof marks) {
        size_t size = min_u64(sizeof marks, view.nbytes - at);
        hansa_gather(&view, at, marks, size);
        if (memcmp(marks, unmarked, size) != 0)
            return false;
        hansa_scatter(&view, at, memset(marks, 1, size), size);
    }
    return true;
}

static hansa_status check_cluster(named_view *const *cluster, size_t count, size_t span) {
    uint8_t *shadow = calloc(span, 1);
    if (!shadow)
        return FAIL_MEMORY("checking that tensors do not overlap");
    size_t i = 0;
    while (i < count &&
           (cluster[i]->is_tied_to_previous || claim_bytes(cluster[i], cluster[0]->start, shadow)))
        i++;
    free(shadow);
    if (i == count)
        return HANSA_OK;
    hansa_text name = cluster[i]->name;
    size_t other = i - 1;
    while (other && !hansa_views_overlap(&cluster[other]->view, &cluster[i]->view))
        other--;
    return FAIL(
        HANSA_ERROR_INVALID_ARGUMENT,
        "tensors '%s' and '%s' share memory, but not their type, shape and strides; leave one out, at the "
        "sender too",
        hansa_printable_text(cluster[other]->name.data, cluster[other]->name.size).text,
        hansa_printable_text(name.data, name.size).text);
}

hansa_status hansa_named_views_check_apart(const named_views *list) {
    named_view *const *views = list->by_place;
    for (size_t i = 0; i < list->count; i++)
        if (hansa_view_check_writable(&views[i]->view) != HANSA_OK)
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "tensor '%s': %s",
                        hansa_printable_text(views[i]->name.data, views[i]->name.size).text,
                        hansa_last_error());
    for (size_t first = 0, end = 0; first < list->count; first = end) {
        uintptr_t start = (uintptr_t)views[first]->start;
        size_t span = views[first]->span;
        bool is_one_view = true;
        for (end = first + 1; end < list->count && (uintptr_t)views[end]->start - start < span; end++) {
            span = max_u64(span, (uintptr_t)views[end]->start - start + views[end]->span);
            is_one_view = is_one_view && views[end]->is_tied_to_previous;
        }
        if (!is_one_view)
            TRY(check_cluster(views + first, end - first, span));
    }
    return HANSA_OK;
}
