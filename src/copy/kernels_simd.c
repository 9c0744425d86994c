/* Kernels that keep a row's units together. */
#include "copy/kernels_simd.h"

#include <assert.h>

ALWAYS_INLINE void move_units(uint8_t *to, const uint8_t *from, copy_plane plane, size_t width,
                              size_t piece) {
    enum { GROUP = 4 };
    for (int64_t row = 0; row < plane.rows; row++) {
        uint8_t *row_to = to + row * plane.to_row;
        const uint8_t *row_from = from + row * plane.from_row;
        int64_t column = 0;
        for (; piece < VEC_BYTES && column + GROUP <= plane.columns; column += GROUP) {
            fetch_ahead(row_from + column * plane.from_column, plane.ahead);
            UNROLLED
            for (int64_t i = 0; i < GROUP; i++)
                move_unit(row_to + (column + i) * plane.to_column,
                          row_from + (column + i) * plane.from_column, width, piece, 0);
        }
        for (; column < plane.columns; column++)
            move_unit(row_to + column * plane.to_column, row_from + column * plane.from_column, width, piece,
                      plane.ahead);
    }
}

ALWAYS_INLINE void move_in_pieces(uint8_t *to, const uint8_t *from, const copy_plane *plane, size_t piece) {
    if (plane->width == piece)
        move_units(to, from, *plane, piece, piece);
    else
        move_units(to, from, *plane, plane->width, piece);
}

void ISA_NAME(hansa_copy_move)(uint8_t *to, const uint8_t *from, const copy_plane *plane) {
    if (plane->width >= 32)
        move_in_pieces(to, from, plane, 32);
    else if (plane->width >= 16)
        move_in_pieces(to, from, plane, 16);
    else if (plane->width >= 8)
        move_in_pieces(to, from, plane, 8);
    else if (plane->width >= 4)
        move_in_pieces(to, from, plane, 4);
    else if (plane->width >= 2)
        move_in_pieces(to, from, plane, 2);
    else
        move_units(to, from, *plane, 1, 1);
}

static const uint8_t counting[COPY_HALF] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

ALWAYS_INLINE void fill_rows(uint8_t *to, const uint8_t *from, copy_plane plane, size_t width) {
    int64_t size = plane.columns * (int64_t)width;
    vec repeat = vec_and(vec_load_table(counting), vec_splat_u8((unsigned)width - 1));
    for (int64_t row = 0; row < plane.rows; row++) {
        uint8_t unit[COPY_HALF] = {0};
        memcpy(unit, from + row * plane.from_row, width);
        vec value =
            width == COPY_HALF ? vec_load_table(unit) : vec_lookup(vec_splat_u64(load_le(unit, 8)), repeat);
        for (int64_t at = 0; at < size; at += VEC_BYTES)
            vec_store(to + row * plane.to_row + block_start(at, VEC_BYTES, size), value);
    }
}

static void fill(uint8_t *to, const uint8_t *from, const copy_plane *plane) {
    assert(is_word_width(plane->width) || plane->width == COPY_HALF);
    assert(plane->to_column == (int64_t)plane->width && plane->from_column == 0);
    if (plane->columns * (int64_t)plane->width < VEC_BYTES)
        ISA_NAME(hansa_copy_move)(to, from, plane);
    else if (plane->width == COPY_HALF)
        fill_rows(to, from, *plane, COPY_HALF);
    else
        WITH_CONSTANT_WIDTH(plane->width, fill_rows, to, from, *plane);
}

static void reverse(uint8_t *to, const uint8_t *from, const copy_plane *given) {
    assert(is_word_width(given->width));
    assert(given->to_column == (int64_t)given->width && given->from_column == -given->to_column);
    copy_plane plane = *given;
    int64_t width = (int64_t)plane.width;
    int64_t size = plane.columns * width;
    if (size < VEC_BYTES) {
        ISA_NAME(hansa_copy_move)(to, from, given);
        return;
    }
    vec order = vec_xor(vec_load_table(counting), vec_splat_u8(COPY_HALF - (unsigned)width));
    for (int64_t row = 0; row < plane.rows; row++) {
        const uint8_t *end = from + row * plane.from_row + width;
        for (int64_t wanted = 0; wanted < size; wanted += VEC_BYTES) {
            int64_t at = block_start(wanted, VEC_BYTES, size);
            fetch_ahead(end - at, plane.ahead);
            vec_store(to + row * plane.to_row + at,
                      vec_lookup(vec_load_halves(end - at - COPY_HALF, end - at - VEC_BYTES), order));
        }
    }
}

static void stream(uint8_t *to, const uint8_t *from, const copy_plane *given) {
    assert(given->width == 1 && given->to_column == 1 && given->from_column == 1);
    enum { ROWS_AHEAD = 8 };
    copy_plane plane = *given;
    size_t size = (size_t)plane.columns;
    for (int64_t row = 0; row < plane.rows; row++, to += plane.to_row, from += plane.from_row) {
        if (plane.rows > 1)
            fetch_ends((uintptr_t)to + (uintptr_t)(ROWS_AHEAD * plane.to_row), size, true, true);
        size_t at = min_u64(-(uintptr_t)to % CACHE_LINE, size);
        move_few(to, from, at);
        for (; at + PAGE_GROUP <= size; at += CACHE_LINE) {
            fetch_later_pages(from + at);
            vec_stream_line(to + at, from + at);
        }
        for (; at + CACHE_LINE <= size; at += CACHE_LINE) {
            if (plane.ahead)
                fetch_ahead(from + at, plane.ahead);
            vec_stream_line(to + at, from + at);
        }
        move_few(to + at, from + at, size - at);
    }
}

const copy_kernels ISA_NAME(hansa_copy_kernels) = {ISA_NAME(hansa_copy_move),
                                                   fill,
                                                   reverse,
                                                   ISA_NAME(hansa_copy_transpose),
                                                   ISA_NAME(hansa_copy_interleave),
                                                   ISA_NAME(hansa_copy_deinterleave),
                                                   stream,
                                                   ISA_NAME(hansa_copy_cross)};
