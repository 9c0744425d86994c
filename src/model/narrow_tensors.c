#include "model/narrow_tensors.h"

#include "core/error.h"

#include <stdio.h>
#include <stdlib.h>

static bool is_plain(const hansa_model_entry *entry) {
    const dtype_info *type = hansa_dtype_info(entry->dtype);
    return type && type->bits && !entry->blocks && !entry->is_big_endian && !entry->is_varints &&
           hansa_entry_is_row_major(entry) &&
           hansa_entry_element_count(entry) * type->bits == 8 * entry->size;
}

bool hansa_entry_is_wide(const hansa_model_entry *entry) {
    return is_wide_type(entry->dtype) && is_plain(entry);
}

/* ---- Finding the scales by their names ---- */

static int by_name(const void *a, const void *b) {
    return compare_text(entry_name(*(const hansa_model_entry *const *)a),
                        entry_name(*(const hansa_model_entry *const *)b));
}

static hansa_status sort_names(scale_finder *finder) {
    const tensor_list *list = finder->list;
    if (!(finder->by_name = malloc(list->count * sizeof(hansa_model_entry *))))
        return FAIL_MEMORY("the list of tensors");
    for (size_t i = 0; i < list->count; i++)
        finder->by_name[i] = &list->entries[i];
    qsort(finder->by_name, list->count, sizeof(hansa_model_entry *), by_name);
    return HANSA_OK;
}

/* The endings are those of compressed-tensors, of transformers' FP8, and of ModelOpt. */
static const char *const scale_endings[] = {"_scale", "_scale_inv"};
static const char *const global_endings[] = {"_global_scale", "_scale_2"};

static const hansa_model_entry *find_beside(const scale_finder *finder, const hansa_model_entry *weight,
                                            const char *const endings[2]) {
    static const char packed[] = "_packed";
    size_t stem = weight->name_size;
    if (stem >= strlen(packed) && strcmp(weight->name + stem - strlen(packed), packed) == 0)
        stem -= strlen(packed);
    char name[1024];
    for (size_t i = 0; i < 2 && stem < sizeof name / 2; i++) {
        int size = snprintf(name, sizeof name, "%.*s%s", (int)stem, weight->name, endings[i]);
        const hansa_model_entry *wanted = &(hansa_model_entry){.name = name, .name_size = (size_t)size};
        const hansa_model_entry **found =
            bsearch(&wanted, finder->by_name, finder->list->count, sizeof(hansa_model_entry *), by_name);
        if (found && (*found)->size && is_plain(*found) &&
            (*found)->offset + (*found)->size <= finder->file_size)
            return *found;
    }
    return NULL;
}

void hansa_scale_finder_free(scale_finder *finder) {
    free(finder->by_name);
}

/* ---- Telling the form from the shapes ---- */

/* The side that cuts a length into so many tiles: a power of two if one does. 0 if there is none. */
static uint64_t tile_side(uint64_t length, uint64_t tiles) {
    uint64_t side = 1;
    while (side * tiles < length)
        side *= 2;
    return divide_up(length, side) == tiles ? side : length % tiles ? 0 : length / tiles;
}

static void take_global(const hansa_model_entry *scale, narrow_tensor *tensor) {
    if (scale && is_wide_type(scale->dtype) && hansa_entry_element_count(scale) == 1) {
        tensor->global_offset = scale->offset;
        tensor->global_type = scale->dtype;
    }
}

static void take_tiles(const hansa_model_entry *scales, narrow_tensor *tensor) {
    narrow_recipe *recipe = &tensor->recipe;
    uint64_t across = scales->rank > 1 ? (uint64_t)scales->shape[scales->rank - 1] : 1;
    uint64_t rows = tile_side(tensor->count / recipe->row_length, hansa_entry_element_count(scales) / across);
    recipe->form = FORM_TILES;
    recipe->tile_rows = rows <= MOST_TILE_ROWS ? (uint32_t)rows : 0;
    recipe->tile_columns = (uint32_t)tile_side(recipe->row_length, across);
}

static void take_scales(const scale_finder *finder, const hansa_model_entry *weight,
                        const hansa_model_entry *scales, narrow_tensor *tensor) {
    narrow_recipe *recipe = &tensor->recipe;
    uint64_t count = hansa_entry_element_count(scales);
    recipe->scales_offset = scales->offset;
    recipe->scales_type = scales->dtype;
    if (is_wide_type(scales->dtype) && count == 1) {
        take_global(scales, tensor);
    } else if (is_wide_type(scales->dtype) && recipe->row_length) {
        take_tiles(scales, tensor);
    } else if (scales->size == count && 32 * count == tensor->count) {
        recipe->form = FORM_E8M0_GROUPS;
    } else if (scales->size == count && 16 * count == tensor->count) {
        recipe->form = FORM_E4M3_GROUPS;
        take_global(find_beside(finder, weight, global_endings), tensor);
    }
}

static hansa_status describe_elements(scale_finder *finder, const hansa_model_entry *entry,
                                      uint64_t row_length, narrow_tensor *tensor) {
    const hansa_model_entry *scales = NULL;
    if (!is_wide_type(entry->dtype)) {
        if (!finder->by_name)
            TRY(sort_names(finder));
        scales = find_beside(finder, entry, scale_endings);
    }
    /* Bytes with scales are pairs of 4-bit floats. */
    size_t packing = entry->dtype == HANSA_UINT8 ? 2 : 1;
    if (packing == 2 && !scales)
        return HANSA_OK;
    tensor->count = hansa_entry_element_count(entry) * packing;
    tensor->recipe.form = FORM_ONE_SCALE;
    tensor->recipe.element = packing == 2 ? HANSA_FLOAT4_E2M1FN : entry->dtype;
    tensor->recipe.row_length =
        row_length * packing <= LONGEST_NARROW_ROW ? (uint32_t)(row_length * packing) : 0;
    if (scales)
        take_scales(finder, entry, scales, tensor);
    return HANSA_OK;
}

hansa_status hansa_describe_narrow(scale_finder *finder, const hansa_model_entry *entry,
                                   narrow_tensor *tensor) {
    *tensor =
        (narrow_tensor){entry->offset, entry->size, .recipe = {.quotient = HANSA_FLOAT32, .global_scale = 1},
                        .global_type = HANSA_UNDEFINED};
    if (entry->size < SMALLEST_NARROWED || entry->offset + entry->size > finder->file_size || !entry->rank)
        return HANSA_OK;
    uint64_t row_length = (uint64_t)entry->shape[entry->rank - 1];
    const block_type *blocks = hansa_block_type_of(entry->blocks);
    if (hansa_can_predict_blocks(blocks) && !entry->is_big_endian) {
        tensor->count = entry->size / blocks->layout.size * blocks->layout.length;
        tensor->recipe.blocks = blocks;
        tensor->recipe.row_length = row_length <= LONGEST_NARROW_ROW ? (uint32_t)row_length : 0;
    } else if ((hansa_is_element_type(entry->dtype) || entry->dtype == HANSA_UINT8) && is_plain(entry)) {
        TRY(describe_elements(finder, entry, row_length, tensor));
    }
    tensor->count = hansa_recipe_is_valid(&tensor->recipe) ? tensor->count : 0;
    return HANSA_OK;
}
