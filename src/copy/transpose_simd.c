/* Kernels that turn rows into columns. */
#include "copy/kernels_simd.h"

#include <assert.h>

/* Interleaves the low halves of `side` vectors, and the high halves; for a square, that is its transpose. A
 * zip of vectors i and i + side / 2 rotates the bits of each unit's (vector, lane) number by one, so
 * log2(side) swap the two.
 */
ALWAYS_INLINE void interleave_halves(vec *square, size_t side, size_t width) {
    UNROLLED
    for (size_t round = 1; round < side; round *= 2) {
        vec zipped[COPY_HALF];
        UNROLLED
        for (size_t i = 0; i < side / 2; i++)
            vec_zip(square[i], square[i + side / 2], width, &zipped[2 * i], &zipped[2 * i + 1]);
        UNROLLED
        for (size_t i = 0; i < side; i++)
            square[i] = zipped[i];
    }
}

/* Two squares, of which the second lies `apart` rows on. */
ALWAYS_INLINE void transpose_block(uint8_t *to, const uint8_t *from, const copy_plane *plane, size_t width,
                                   int64_t apart, bool fetches) {
    int64_t side = COPY_HALF / (int64_t)width;
    vec square[COPY_HALF];
    UNROLLED
    for (int64_t i = 0; i < side; i++) {
        const uint8_t *column = from + i * plane->from_column;
        if (fetches)
            fetch_ahead(column, plane->ahead);
        square[i] =
            apart == side ? vec_load(column) : vec_load_halves(column, column + apart * (int64_t)width);
    }
    interleave_halves(square, (size_t)side, width);
    UNROLLED
    for (int64_t i = 0; i < side; i++)
        vec_store_halves(to + i * plane->to_row, to + (apart + i) * plane->to_row, square[i]);
}

/* Goes by squares of whole cache lines, so that each line is finished while it is in the first-level cache.
 */
ALWAYS_INLINE void transpose_plane(uint8_t *to, const uint8_t *from, copy_plane plane, size_t width) {
    int64_t unit = (int64_t)width;
    int64_t side = COPY_HALF / unit;
    int64_t line = CACHE_LINE / unit;
    if (plane.rows < 2 * side) {
        for (int64_t wanted = 0; wanted < plane.columns; wanted += side) {
            int64_t column = block_start(wanted, side, plane.columns);
            transpose_block(to + column * unit, from + column * plane.from_column, &plane, width,
                            plane.rows - side, true);
        }
        return;
    }
    for (int64_t band = 0; band < plane.columns; band += line)
        for (int64_t rows = 0; rows < plane.rows; rows += line)
            for (int64_t wanted = band; wanted < band + line && wanted < plane.columns; wanted += side) {
                int64_t column = block_start(wanted, side, plane.columns);
                uint8_t *column_to = to + column * unit;
                const uint8_t *column_from = from + column * plane.from_column;
                int64_t row = block_start(rows, 2 * side, plane.rows);
                transpose_block(column_to + row * plane.to_row, column_from + row * unit, &plane, width, side,
                                true);
                if (rows + 2 * side >= plane.rows)
                    continue;
                row = block_start(rows + 2 * side, 2 * side, plane.rows);
                transpose_block(column_to + row * plane.to_row, column_from + row * unit, &plane, width, side,
                                false);
            }
}

void ISA_NAME(hansa_copy_transpose)(uint8_t *to, const uint8_t *from, const copy_plane *plane) {
    assert(is_word_width(plane->width));
    assert(plane->to_column == (int64_t)plane->width && plane->from_row == plane->to_column);
    if ((plane->rows < plane->columns ? plane->rows : plane->columns) * (int64_t)plane->width < COPY_HALF)
        ISA_NAME(hansa_copy_move)(to, from, plane);
    else
        WITH_CONSTANT_WIDTH(plane->width, transpose_plane, to, from, *plane);
}

/* Gathers one vector's bytes from each of `count` others. */
ALWAYS_INLINE vec pick(const vec *from, const uint8_t (*orders)[COPY_HALF], size_t count) {
    vec picked = vec_lookup(from[0], vec_load_table(orders[0]));
    UNROLLED
    for (size_t i = 1; i < count; i++)
        picked = vec_or(picked, vec_lookup(from[i], vec_load_table(orders[i])));
    return picked;
}

ALWAYS_INLINE void interleave_three(uint8_t *to, const uint8_t *from, copy_plane plane) {
    const size_t channels = 3;
    const channel_orders *orders = &hansa_lane_tables.channels[__builtin_ctzll(plane.width)][channels - 2];
    int64_t size = plane.rows * (int64_t)plane.width;
    for (int64_t wanted = 0; wanted < size; wanted += VEC_BYTES) {
        int64_t at = block_start(wanted, VEC_BYTES, size);
        vec planes[MOST_CHANNELS];
        UNROLLED
        for (size_t i = 0; i < channels; i++) {
            fetch_ahead(from + (int64_t)i * plane.from_column + at, plane.ahead);
            planes[i] = vec_load(from + (int64_t)i * plane.from_column + at);
        }
        uint8_t *run = to + (size_t)at * channels;
        UNROLLED
        for (size_t i = 0; i < channels; i++)
            vec_store_halves(run + i * COPY_HALF, run + (channels + i) * COPY_HALF,
                             pick(planes, orders->interleave[i], channels));
    }
}

/* For 2, 4 or 8 channels. Each is fetched at every second turn, which is once for each line. */
ALWAYS_INLINE void zip_channels(uint8_t *to, const uint8_t *from, copy_plane plane, size_t channels,
                                size_t width) {
    int64_t size = plane.rows * (int64_t)width;
    for (int64_t wanted = 0; wanted < size; wanted += VEC_BYTES) {
        int64_t at = block_start(wanted, VEC_BYTES, size);
        vec run[WIDE_CHANNELS];
        UNROLLED
        for (size_t i = 0; i < channels; i++) {
            if (i % 2 == (size_t)wanted / VEC_BYTES % 2)
                fetch_ahead(from + (int64_t)i * plane.from_column + at, plane.ahead);
            run[i] = vec_load(from + (int64_t)i * plane.from_column + at);
        }
        interleave_halves(run, channels, width);
        vec_store_run(to + (size_t)at * channels, run, channels);
    }
}

void ISA_NAME(hansa_copy_interleave)(uint8_t *to, const uint8_t *from, const copy_plane *plane) {
    assert(is_word_width(plane->width));
    assert(plane->to_column == (int64_t)plane->width && plane->from_row == plane->to_column);
    assert((plane->columns >= 2 && plane->columns <= MOST_CHANNELS) || plane->columns == WIDE_CHANNELS);
    assert(plane->to_row == plane->columns * plane->to_column);
    if (plane->rows * (int64_t)plane->width < VEC_BYTES)
        ISA_NAME(hansa_copy_move)(to, from, plane);
    else if (plane->columns == WIDE_CHANNELS)
        WITH_CONSTANT_WIDTH(plane->width, zip_channels, to, from, *plane, WIDE_CHANNELS);
    else if (plane->columns == 2)
        WITH_CONSTANT_WIDTH(plane->width, zip_channels, to, from, *plane, 2);
    else if (plane->columns == 3)
        interleave_three(to, from, *plane);
    else
        WITH_CONSTANT_WIDTH(plane->width, zip_channels, to, from, *plane, 4);
}

/* Takes the first `kept` channels of a row of `size` bytes each. */
ALWAYS_INLINE void take_channels(uint8_t *to, const uint8_t *from, copy_plane plane, int64_t size,
                                 size_t channels, size_t kept) {
    const channel_orders *orders = &hansa_lane_tables.channels[__builtin_ctzll(plane.width)][channels - 2];
    for (int64_t wanted = 0; wanted < size; wanted += VEC_BYTES) {
        int64_t at = block_start(wanted, VEC_BYTES, size);
        vec run[MOST_CHANNELS];
        UNROLLED
        for (size_t i = 0; i < channels; i += 2)
            fetch_ahead(from + (size_t)at * channels + i * VEC_BYTES, plane.ahead);
        vec_load_run(from + (size_t)at * channels, run, channels);
        UNROLLED
        for (size_t i = 0; i < channels; i++)
            if (i < kept)
                vec_store(to + (int64_t)i * plane.to_row + at, pick(run, orders->deinterleave[i], channels));
    }
}

ALWAYS_INLINE void deinterleave_channels(uint8_t *to, const uint8_t *from, copy_plane plane,
                                         size_t channels) {
    int64_t width = (int64_t)plane.width;
    int64_t kept = plane.from_row == width && plane.rows <= (int64_t)channels ? plane.rows : 1;
    /* Unless every channel is kept, a vector load of the last column would pass the end. */
    copy_plane last = plane;
    last.columns = kept < (int64_t)channels;
    plane.columns -= last.columns;
    for (int64_t row = 0; row < plane.rows; row += kept)
        take_channels(to + row * plane.to_row, from + row * plane.from_row, plane, plane.columns * width,
                      channels, (size_t)kept);
    if (last.columns)
        ISA_NAME(hansa_copy_move)
    (to + plane.columns * width, from + plane.columns * plane.from_column, &last);
}

void ISA_NAME(hansa_copy_deinterleave)(uint8_t *to, const uint8_t *from, const copy_plane *plane) {
    assert(is_word_width(plane->width) && plane->to_column == (int64_t)plane->width);
    assert(plane->from_column >= 2 * plane->to_column &&
           plane->from_column <= MOST_CHANNELS * plane->to_column);
    int64_t width = (int64_t)plane->width;
    if (plane->columns * width <= VEC_BYTES)
        ISA_NAME(hansa_copy_move)(to, from, plane);
    else if (plane->from_column == 2 * width)
        deinterleave_channels(to, from, *plane, 2);
    else if (plane->from_column == 3 * width)
        deinterleave_channels(to, from, *plane, 3);
    else
        deinterleave_channels(to, from, *plane, 4);
}
