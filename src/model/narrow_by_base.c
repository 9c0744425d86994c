#include "model/narrow_by_base.h"

#include "archive/base_list.h"
#include "core/error.h"

typedef struct narrowing {
    const hansa_source *source;
    const hansa_base *base;
    scale_finder scales;
    wide_search search;
} narrowing;

hansa_status hansa_add_wide_parts(wide_search *search, const hansa_base *base, memory_set saved) {
    base_match all = hansa_base_all_parts(base);
    for (size_t i = 0; i < all.count; i++) {
        const base_part *part = &all.parts[i];
        if (part->wide && part->size >= SMALLEST_NARROWED &&
            !hansa_match_lies_in((base_match){part, 1}, saved))
            TRY(add_wide(search, (wide_tensor){*part, part->wide->code, .owner = i, .can_lend = true}));
    }
    return HANSA_OK;
}

static hansa_status narrow_ranges(narrowing *own, memory_set saved, typed_range *ranges, size_t count,
                                  buffer *recipes) {
    const tensor_list *list = own->scales.list;
    const hansa_model_entry *entry = list->entries;
    for (typed_range *range = ranges; range < ranges + count; range++) {
        while (entry < list->entries + list->count && entry->offset < range->offset)
            entry++;
        narrow_tensor narrow = {.count = 0};
        if (!range->base.count && entry->offset == range->offset && entry->size == range->size)
            TRY(hansa_describe_narrow(&own->scales, entry, &narrow));
        if (!narrow.count)
            continue;
        if (!recipes->data) {
            TRY(hansa_buffer_reserve(recipes, (size_t)(ranges + count - range) * sizeof(narrow_recipe)));
            TRY(hansa_add_wide_parts(&own->search, own->base, saved));
        }
        wide_match match;
        TRY(hansa_find_wide(&own->search, own->source, &narrow, true, &match));
        if (!match.wide)
            continue;
        range->base = (base_match){&hansa_base_all_parts(own->base).parts[match.wide->owner], 1};
        range->narrowed = memcpy(recipes->data + recipes->size, &match.recipe, sizeof match.recipe);
        recipes->size += sizeof match.recipe;
    }
    return HANSA_OK;
}

hansa_status hansa_narrow_by_base(const hansa_source *source, const tensor_list *list, const hansa_base *base,
                                  memory_set saved, typed_range *ranges, size_t count, buffer *recipes) {
    narrowing own = {source, base, .scales = {list, source->size, NULL}};
    hansa_status status = narrow_ranges(&own, saved, ranges, count, recipes);
    hansa_scale_finder_free(&own.scales);
    hansa_wide_search_free(&own.search);
    return status;
}
