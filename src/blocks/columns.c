/* Blocks whose codes are indexes into grids, or are otherwise best taken as whole bytes. Each field of all
 * the blocks goes to the planes codec as one column. */
#include "blocks/columns.h"

#include "codec/part.h"
#include "core/error.h"

#include <assert.h>

/* The layouts are those of ggml's ggml-common.h. */
static const column_type column_types[] = {
    {"IQ1_S", {{2, 2}, {32, 1}, {16, 2}}},
    {"IQ1_M", {{32, 1}, {16, 1}, {8, 2}}},
    {"IQ2_XXS", {{2, 2}, {64, 8}}},
    {"IQ2_XS", {{2, 2}, {64, 2}, {8, 1}}},
    {"IQ2_S", {{2, 2}, {32, 1}, {32, 1}, {8, 1}, {8, 1}}},
    {"IQ3_XXS", {{2, 2}, {64, 1}, {32, 4}}},
    {"IQ3_S", {{2, 2}, {64, 1}, {8, 1}, {32, 1}, {4, 1}}},
    {"TQ1_0", {{48, 1}, {4, 1}, {2, 2}}},
    {"TQ2_0", {{64, 1}, {2, 2}}},
    {"NVFP4", {{4, 1}, {32, 1}}},
    {"Q1_0", {{2, 2}, {16, 1}}},
};

static size_t column_count(const column_type *type) {
    size_t count = 0;
    while (count < MOST_COLUMNS && type->columns[count].size)
        count++;
    return count;
}

static size_t block_size_of(const column_type *type) {
    size_t size = 0;
    for (size_t i = 0; i < MOST_COLUMNS; i++)
        size += type->columns[i].size;
    return size;
}

const column_type *hansa_column_type_of(const hansa_block_layout *layout) {
    for (const column_type *type = column_types; layout && type < column_types + COUNT_OF(column_types);
         type++)
        if (strcmp(type->name, layout->name) == 0 && block_size_of(type) == layout->size)
            return type;
    return NULL;
}

ALWAYS_INLINE void copy_in_units(uint8_t *to, size_t to_step, const uint8_t *from, size_t from_step,
                                 size_t size, size_t count, size_t unit) {
    for (size_t at = 0; at < size; at += unit)
        for (size_t i = 0; i < count; i++)
            memcpy(to + i * to_step + at, from + i * from_step + at, unit);
}

/* A few blocks at a time, so that they stay in the first-level cache from one unit to the next. */
static void copy_fields(uint8_t *to, size_t to_step, const uint8_t *from, size_t from_step, size_t size,
                        size_t count) {
    enum { BATCH = 64, LONG_UNIT = 16 };
    for (size_t first = 0; first < count; first += BATCH) {
        size_t batch = min_u64(BATCH, count - first);
        uint8_t *out = to + first * to_step;
        const uint8_t *in = from + first * from_step;
        if (size % LONG_UNIT == 0)
            copy_in_units(out, to_step, in, from_step, size, batch, LONG_UNIT);
        else
            WITH_CONSTANT_WIDTH(size & -size, copy_in_units, out, to_step, in, from_step, size, batch);
    }
}

hansa_status hansa_columns_encode(codec_workspace *space, const column_type *type, const uint8_t *data,
                                  size_t size, buffer *payload, coded_chunk *chunk) {
    size_t block_size = block_size_of(type);
    assert(size && size % block_size == 0);
    size_t count = size / block_size;
    hansa_workspace_choose_kernels(space);
    uint64_t hash = space->hash->hash(data, size, 0);
    TRY(hansa_buffer_reserve(&space->fields, size));
    payload->size = 0;
    TRY(hansa_append_number(payload, column_count(type), 1));
    for (size_t i = 0; i < column_count(type); i++)
        TRY(hansa_append_number(payload, type->columns[i].size, 1));
    for (size_t i = 0; i < column_count(type); data += type->columns[i++].size) {
        block_column column = type->columns[i];
        copy_fields(space->fields.data, column.size, data, block_size, column.size, count);
        TRY(hansa_part_append(space, space->fields.data, count * column.size, column.width, false, payload));
    }
    *chunk = (coded_chunk){CODEC_COLUMNS, size, hash, payload->data, payload->size, payload->size};
    return HANSA_OK;
}

hansa_status hansa_columns_decode(codec_workspace *space, const coded_chunk *chunk, uint8_t *out) {
    cursor from = {.next = chunk->payload, .left = chunk->payload_size};
    size_t columns = cursor_number(&from, 1);
    const uint8_t *sizes = cursor_take(&from, columns);
    size_t block_size = 0;
    for (size_t i = 0; sizes && i < columns; i++)
        block_size += sizes[i];
    if (!block_size || chunk->size % block_size)
        return FAIL(HANSA_ERROR_CORRUPT, "its columns do not make whole blocks");
    size_t count = chunk->size / block_size;
    hansa_workspace_choose_kernels(space);
    TRY(hansa_buffer_reserve(&space->fields, chunk->size));
    for (size_t i = 0; i < columns; out += sizes[i++]) {
        TRY(hansa_part_read(space, &from, space->fields.data, count * sizes[i]));
        copy_fields(out, block_size, space->fields.data, sizes[i], sizes[i], count);
    }
    return cursor_is_spent(&from) ? HANSA_OK : FAIL(HANSA_ERROR_CORRUPT, "bytes follow its last column");
}
