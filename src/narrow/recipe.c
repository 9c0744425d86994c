#include "narrow/recipe.h"

#include "codec/part.h"
#include "core/error.h"
#include "narrow/small_floats.h"

#include <math.h>

bool hansa_is_element_type(hansa_dtype dtype) {
    return small_float_of(dtype).bits;
}

/* The types up to IQ4_XS. */
bool hansa_can_predict_blocks(const block_type *type) {
    return type && type->scale_offset != NO_FIELD;
}

narrow_unit hansa_narrow_unit(const narrow_recipe *recipe) {
    if (recipe->form == FORM_BLOCKS)
        return (narrow_unit){recipe->blocks->layout.length, recipe->blocks->layout.size};
    size_t bits = small_float_of(recipe->element).bits;
    size_t length = has_groups(recipe) ? group_length(recipe) : bits == 6 ? 4 : bits == 4 ? 2 : 1;
    return (narrow_unit){length, length * bits / 8};
}

narrow_span hansa_narrow_scales_of(const narrow_recipe *recipe, narrow_span span) {
    if (has_groups(recipe))
        return (narrow_span){span.first / group_length(recipe), span.count / group_length(recipe)};
    if (recipe->form != FORM_TILES)
        return (narrow_span){0, 0};
    uint64_t across = divide_up(recipe->row_length, recipe->tile_columns);
    uint64_t first = span.first / recipe->row_length / recipe->tile_rows;
    uint64_t last = (span.first + span.count - 1) / recipe->row_length / recipe->tile_rows;
    return (narrow_span){first * across, (last + 1 - first) * across};
}

bool hansa_recipe_is_valid(const narrow_recipe *recipe) {
    bool has_rows = recipe->row_length >= SHORTEST_NARROW_ROW && recipe->row_length <= LONGEST_NARROW_ROW;
    if (!is_wide_type(recipe->wide) || recipe->order >= ROW_ORDER_COUNT || recipe->form >= FORM_COUNT)
        return false;
    if (recipe->order != ROWS_KEPT &&
        (!has_rows || !recipe->head_rows || recipe->head_rows > MOST_HEAD_ROWS || recipe->head_rows % 2))
        return false;
    if (recipe->form == FORM_BLOCKS)
        return hansa_can_predict_blocks(recipe->blocks);
    if (recipe->form == FORM_TILES &&
        (!has_rows || !recipe->tile_rows || recipe->tile_columns < SHORTEST_NARROW_ROW))
        return false;
    return hansa_is_element_type(recipe->element) && is_wide_type(recipe->quotient) &&
           isnormal(recipe->global_scale);
}

hansa_status hansa_recipe_append(const narrow_recipe *recipe, buffer *payload) {
    uint8_t fields[32];
    uint8_t *end = store_le(store_le(fields, recipe->wide, 2), recipe->order, 1);
    if (recipe->order != ROWS_KEPT)
        end = store_le(end, recipe->head_rows, 2);
    end = store_le(end, recipe->form, 1);
    if (recipe->order != ROWS_KEPT || recipe->form == FORM_TILES)
        end = store_le(end, recipe->row_length, COUNT_BYTES);
    if (recipe->form == FORM_BLOCKS) {
        end = store_le(end, (uint64_t)(recipe->blocks - hansa_block_types), 1);
    } else {
        end = store_le(store_le(end, recipe->element, 2), recipe->quotient, 2);
        end = store_le(end, bits_of_single(recipe->global_scale), 4);
    }
    if (recipe->form == FORM_TILES)
        end = store_le(store_le(end, recipe->tile_rows, COUNT_BYTES), recipe->tile_columns, COUNT_BYTES);
    return hansa_buffer_append(payload, fields, (size_t)(end - fields));
}

static void read_fields(cursor *from, narrow_recipe *recipe) {
    recipe->wide = (hansa_dtype)cursor_number(from, 2);
    recipe->order = (row_order)cursor_number(from, 1);
    if (recipe->order != ROWS_KEPT)
        recipe->head_rows = (uint32_t)cursor_number(from, 2);
    recipe->form = (narrow_form)cursor_number(from, 1);
    if (recipe->order != ROWS_KEPT || recipe->form == FORM_TILES)
        recipe->row_length = (uint32_t)cursor_number(from, COUNT_BYTES);
    if (recipe->form == FORM_BLOCKS) {
        size_t number = cursor_number(from, 1);
        recipe->blocks = number < BLOCK_TYPE_COUNT ? &hansa_block_types[number] : NULL;
    } else {
        recipe->element = (hansa_dtype)cursor_number(from, 2);
        recipe->quotient = (hansa_dtype)cursor_number(from, 2);
        recipe->global_scale = single_of_bits((uint32_t)cursor_number(from, 4));
    }
    if (recipe->form == FORM_TILES) {
        recipe->tile_rows = (uint32_t)cursor_number(from, COUNT_BYTES);
        recipe->tile_columns = (uint32_t)cursor_number(from, COUNT_BYTES);
    }
}

hansa_status hansa_recipe_read(cursor *from, size_t size, narrow_recipe *recipe, narrow_span *span) {
    *recipe = (narrow_recipe){.order = ROWS_KEPT};
    read_fields(from, recipe);
    if (from->overrun || !hansa_recipe_is_valid(recipe))
        return FAIL(HANSA_ERROR_CORRUPT, "it does not say how it follows from its wide tensor");
    narrow_unit unit = hansa_narrow_unit(recipe);
    if (size % unit.size || span->first % unit.length || span->first >> 60)
        return FAIL(HANSA_ERROR_CORRUPT, "it does not hold whole blocks or groups");
    span->count = size / unit.size * unit.length;
    return HANSA_OK;
}
