/* The plain twins. */
#include "hans/kernels.h"

#include <assert.h>

ALWAYS_INLINE void split_values(const uint8_t *values, size_t count, size_t width, uint8_t *mantissa,
                                bool as_keys, uint8_t *tops) {
    for (size_t i = 0; mantissa && i < count; i++)
        memcpy(mantissa + i * (width - 1), values + i * width, width - 1);
    for (size_t i = 0; i < count; i++)
        tops[i] = as_keys ? key_of(values[i * width + width - 1]) : values[i * width + width - 1];
}

static void split(const uint8_t *values, size_t rows, value_form form, uint8_t *mantissa, bool as_keys,
                  uint8_t *tops, row_fetch fetch) {
    assert(form.width == 2 || form.width == 4);
    (void)fetch;
    if (form.width == 2)
        split_values(values, rows * ROW_VALUES, 2, mantissa, as_keys, tops);
    else
        split_values(values, rows * ROW_VALUES, 4, mantissa, as_keys, tops);
}

ALWAYS_INLINE void join_values(const uint8_t *mantissa, const uint8_t *tops, size_t count, size_t width,
                               uint8_t *values) {
    for (size_t i = 0; i < count; i++) {
        memcpy(values + i * width, mantissa + i * (width - 1), width - 1);
        values[i * width + width - 1] = tops[i];
    }
}

static void join(const uint8_t *mantissa, const uint8_t *tops, size_t rows, value_form form, uint8_t *values,
                 row_fetch fetch) {
    assert(form.width == 2 || form.width == 4);
    (void)fetch;
    if (form.width == 2)
        join_values(mantissa, tops, rows * ROW_VALUES, 2, values);
    else
        join_values(mantissa, tops, rows * ROW_VALUES, 4, values);
}

static void count(uint8_t common, const uint8_t *keys, size_t rows, uint32_t counts[256], row_fetch fetch) {
    (void)common, (void)fetch;
    for (size_t i = 0; i < rows * ROW_VALUES; i++)
        counts[keys[i]]++;
}

static void rank(const uint8_t *values, size_t rows, value_form form, uint8_t *mantissa, const byte_map *map,
                 uint8_t *ranks, uint8_t *widths, row_fetch fetch) {
    split(values, rows, form, mantissa, true, ranks, fetch);
    hansa_translate_scalar(map, ranks, NULL, rows * ROW_VALUES, ranks);
    for (size_t row = 0; row < rows; row++) {
        uint8_t any = 1;
        for (size_t i = 0; i < ROW_VALUES; i++)
            any |= ranks[row * ROW_VALUES + i];
        widths[row] = (uint8_t)bit_length(any);
    }
}

static void pack(const uint8_t *ranks, const tile_shape *tile, line_states *states, uint8_t *stream,
                 row_fetch fetch) {
    assert(tile->rows <= TILE_ROWS);
    (void)fetch;
    for (size_t row = 0; row < tile->rows; row++) {
        bool full = tile->full_lines >> row & 1;
        for (size_t i = 0; i < ROW_VALUES; i++) {
            uint8_t *place = states->lines[row] + 2 * i;
            uint64_t state = load_le(place, 2) << tile->widths[row] | *ranks++;
            if (full)
                stream = store_le(stream, state, 2);
            store_le(place, full ? state >> 16 : state, 2);
        }
    }
}

static void unpack(const uint8_t *stream, const tile_shape *tile, line_states *states, const rank_maps *maps,
                   tile_values out) {
    assert(tile->rows <= TILE_ROWS);
    uint8_t tops[TILE_VALUES];
    for (size_t row = 0; row < tile->rows; row++) {
        bool full = tile->full_lines >> row & 1;
        for (size_t i = 0; i < ROW_VALUES; i++) {
            uint8_t *place = states->lines[row] + 2 * i;
            uint64_t state = full ? load_le(place, 2) << 16 | load_le(stream + 2 * i, 2) : load_le(place, 2);
            tops[row * ROW_VALUES + i] = maps->by_width[0].table[0][state & ((1U << tile->widths[row]) - 1)];
            store_le(place, state >> tile->widths[row], 2);
        }
        stream += full ? LINE_SIZE : 0;
    }
    join(out.mantissa, tops, tile->rows, out.form, out.values, NO_ROW_FETCH);
}

const hans_kernels hansa_hans_kernels_scalar = {split, join, count, rank, pack, unpack};
