/* The kernels that only move or count bytes, and the table. */
#include "hans/rows_simd.h"

#include <assert.h>

ALWAYS_INLINE void split_rows(const uint8_t *values, size_t rows, size_t width, uint8_t *mantissa,
                              store_way way, bool as_keys, uint8_t *tops, row_fetch fetch) {
    for (size_t i = 0; i < rows * ROW_VALUES; i += ROW_VALUES) {
        fetch_for_row(&fetch);
        vec row[2];
        split_row(values + i * width, width, mantissa ? mantissa + i * (width - 1) : NULL, way, as_keys, row);
        vec_put_all(tops + i, row, 2, false);
    }
}

static void split(const uint8_t *values, size_t rows, value_form form, uint8_t *mantissa, bool as_keys,
                  uint8_t *tops, row_fetch fetch) {
    assert(form.width == 2 || form.width == 4);
    store_way way = way_to(mantissa, form);
    /* The loop that counting 16-bit values spends its time in gets no branches. */
    if (form.width == 2 && as_keys && fetch.lines_per_row == 1 && !mantissa)
        split_rows(values, rows, 2, NULL, STORE_PLAIN, true, tops, (row_fetch){fetch.from, 1});
    else if (form.width == 2)
        split_rows(values, rows, 2, mantissa, way, as_keys, tops, fetch);
    else
        split_rows(values, rows, 4, mantissa, way, as_keys, tops, fetch);
}

static void join(const uint8_t *mantissa, const uint8_t *tops, size_t rows, value_form form, uint8_t *values,
                 row_fetch fetch) {
    assert(form.width == 2 || form.width == 4);
    store_way way = way_to(values, form);
    for (size_t i = 0; i < rows * ROW_VALUES; i += ROW_VALUES) {
        fetch_for_row(&fetch);
        if (form.width == 2)
            join_row(mantissa + i, tops + i, 2, values + 2 * i, way, OUTPUT_AHEAD);
        else
            join_row(mantissa + 3 * i, tops + i, 4, values + 4 * i, way, OUTPUT_AHEAD);
    }
}

/* Counts the 16 keys from `first` up, and returns their total. Each byte of a counter holds two of them, four
 * bits apiece, so a look-up and an add serve two keys, and the counters are emptied after 14 vectors. */
static size_t count_section(const uint8_t *keys, size_t rows, uint8_t first, uint32_t counts[256],
                            row_fetch fetch) {
    enum { PAIRS = SECTION_SIZE / 2, BATCH_ROWS = 7 };
    static const _Alignas(SECTION_SIZE) uint8_t increments[PAIRS][SECTION_SIZE] = {
        {[0] = 1, 16}, {[2] = 1, 16},  {[4] = 1, 16},  {[6] = 1, 16},
        {[8] = 1, 16}, {[10] = 1, 16}, {[12] = 1, 16}, {[14] = 1, 16}};
    vec totals[SECTION_SIZE] = {0};
    for (size_t row = 0; row < rows;) {
        vec counters[PAIRS] = {0};
        for (size_t end = min_u64(rows, row + BATCH_ROWS); row < end; row++) {
            fetch_for_row(&fetch);
            vec indices[2];
            UNROLLED
            for (size_t half = 0; half < 2; half++)
                indices[half] = vec_add_saturated_u8(
                    vec_sub_u8(vec_load(keys + row * ROW_VALUES + half * VEC_BYTES), vec_splat_u8(first)),
                    vec_splat_u8(0x80 - SECTION_SIZE));
            /* There are no registers for both the tables and the counters, and the counters need them more.
             */
            const uint8_t *tables = increments[0];
            __asm__ volatile("" : "+r"(tables));
            UNROLLED
            for (size_t pair = 0; pair < PAIRS; pair++) {
                vec table = vec_load_table(tables + pair * SECTION_SIZE);
                counters[pair] = vec_add_u8(
                    counters[pair], vec_add_u8(vec_lookup(table, indices[0]), vec_lookup(table, indices[1])));
            }
        }
        /* A tile is 128 vectors, so these totals fit in bytes. */
        UNROLLED
        for (size_t key = 0; key < SECTION_SIZE; key++)
            totals[key] = vec_add_u8(
                totals[key], vec_and(vec_shift_right_u16(counters[key / 2], key % 2 * 4), vec_splat_u8(15)));
    }
    size_t total = 0;
    for (size_t key = 0; key < SECTION_SIZE; key++) {
        uint32_t sum = vec_sum_u8(totals[key]);
        counts[(uint8_t)(first + key)] += sum;
        total += sum;
    }
    return total;
}

/* Copies the keys outside a section to `out`, and returns their number. */
static size_t keep_strays(const uint8_t *keys, size_t rows, uint8_t first, uint8_t *out) {
    uint8_t *end = out;
    for (; rows; rows--, keys += ROW_VALUES) {
        vec limit_complement = vec_splat_u8(255 - SECTION_SIZE);
        vec low = vec_average_u8(vec_sub_u8(vec_load(keys), vec_splat_u8(first)), limit_complement);
        vec high =
            vec_average_u8(vec_sub_u8(vec_load(keys + VEC_BYTES), vec_splat_u8(first)), limit_complement);
        if (vec_any_top_bit(vec_or(low, high)))
            end = vec_compress_store(end, keys, (uint32_t[]){vec_top_bits(low), vec_top_bits(high)}, 2);
    }
    return (size_t)(end - out);
}

/* Weights need one section. Where many keys lie outside it, as zeros do, the next section is put around one
 * of them. */
static void count(uint8_t common, const uint8_t *keys, size_t rows, uint32_t counts[256], row_fetch fetch) {
    assert(rows <= TILE_ROWS);
    enum { MOST_PASSES = 3, FEWEST_ROWS = 4 };
    uint8_t strays[2][TILE_VALUES + VEC_BYTES];
    size_t left = rows * ROW_VALUES;
    for (size_t pass = 0; pass < MOST_PASSES && rows >= FEWEST_ROWS; pass++) {
        for (size_t i = rows * ROW_VALUES; i < left; i++)
            counts[keys[i]]++;
        uint8_t first = pass ? (uint8_t)(keys[0] - SECTION_SIZE / 2) : common;
        if (count_section(keys, rows, first, counts, pass ? NO_ROW_FETCH : fetch) == rows * ROW_VALUES)
            return;
        left = keep_strays(keys, rows, first, strays[pass % 2]);
        keys = strays[pass % 2];
        rows = left / ROW_VALUES;
    }
    for (size_t i = 0; i < left; i++)
        counts[keys[i]]++;
}

const hans_kernels ISA_NAME(hansa_hans_kernels) = {
    split, join, count, ISA_NAME(hansa_hans_rank), ISA_NAME(hansa_hans_pack), ISA_NAME(hansa_hans_unpack)};
