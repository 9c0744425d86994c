#include "hans/kernels.h"

#include "lookup/translate_simd.h"

#include <assert.h>

_Static_assert(ROW_VALUES == 2 * VEC_BYTES, "a row of bytes is two vectors");

/* About two tiles of weights. */
enum { STREAM_FETCH_DISTANCE = 4096 };

ALWAYS_INLINE void fetch_for_row(row_fetch *fetch) {
    if (fetch->lines_per_row == 1) {
        __builtin_prefetch(fetch->from, 0, 2);
        fetch->from += CACHE_LINE;
        return;
    }
    for (size_t line = 0; line < fetch->lines_per_row; line++, fetch->from += CACHE_LINE)
        __builtin_prefetch(fetch->from, 0, 2);
}

static bool streams_to(const uint8_t *place, value_form form) {
    return form.past_cache && (uintptr_t)place % VEC_STREAM_ALIGNMENT == 0;
}

ALWAYS_INLINE void put_vectors(uint8_t *to, const vec *vectors, size_t n, bool streams) {
    UNROLLED
    for (size_t i = 0; i < n; i++) {
        if (streams)
            vec_stream_loosely(to + i * VEC_BYTES, vectors[i]);
        else
            vec_store(to + i * VEC_BYTES, vectors[i]);
    }
}

ALWAYS_INLINE void split_rows(const uint8_t *values, size_t rows, size_t width, uint8_t *mantissa,
                              bool streams, bool as_keys, uint8_t *tops, row_fetch fetch) {
    for (size_t row = 0; row < rows; row++) {
        fetch_for_row(&fetch);
        UNROLLED
        for (size_t half = 0; half < 2; half++) {
            size_t i = row * ROW_VALUES + half * VEC_BYTES;
            vec low[3];
            vec top = vec_load_apart(values + i * width, width, low);
            if (mantissa)
                put_vectors(mantissa + i * (width - 1), low, width - 1, streams);
            vec_store(tops + i,
                      as_keys ? vec_sub_u8(vec_add_u8(top, top), vec_greater_i8(vec_zero(), top)) : top);
        }
    }
}

static void split(const uint8_t *values, size_t rows, value_form form, uint8_t *mantissa, bool as_keys,
                  uint8_t *tops, row_fetch fetch) {
    assert(form.width == 2 || form.width == 4);
    bool streams = streams_to(mantissa, form);
    /* The two loops that large tensors of 16-bit values spend their time in get no branches. */
    bool usual = form.width == 2 && as_keys && fetch.lines_per_row == 1;
    if (usual && !mantissa)
        split_rows(values, rows, 2, NULL, false, true, tops, (row_fetch){fetch.from, 1});
    else if (usual && streams)
        split_rows(values, rows, 2, mantissa, true, true, tops, (row_fetch){fetch.from, 1});
    else if (form.width == 2)
        split_rows(values, rows, 2, mantissa, streams, as_keys, tops, fetch);
    else
        split_rows(values, rows, 4, mantissa, streams, as_keys, tops, fetch);
}

ALWAYS_INLINE void join_rows(const uint8_t *mantissa, const uint8_t *tops, size_t rows, size_t width,
                             uint8_t *values, bool streams, row_fetch fetch) {
    for (size_t row = 0; row < rows; row++) {
        fetch_for_row(&fetch);
        UNROLLED
        for (size_t half = 0; half < 2; half++) {
            size_t i = row * ROW_VALUES + half * VEC_BYTES;
            vec joined[4];
            vec_load_together(mantissa + i * (width - 1), tops + i, width, joined);
            put_vectors(values + i * width, joined, width, streams);
        }
    }
}

static void join(const uint8_t *mantissa, const uint8_t *tops, size_t rows, value_form form, uint8_t *values,
                 row_fetch fetch) {
    assert(form.width == 2 || form.width == 4);
    if (form.width == 2 && streams_to(values, form) && fetch.lines_per_row == 1)
        join_rows(mantissa, tops, rows, 2, values, true, (row_fetch){fetch.from, 1});
    else if (form.width == 2)
        join_rows(mantissa, tops, rows, 2, values, streams_to(values, form), fetch);
    else
        join_rows(mantissa, tops, rows, 4, values, streams_to(values, form), fetch);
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

static void find_widths(const uint8_t *ranks, size_t rows, uint8_t *widths) {
    assert(rows <= TILE_ROWS);
    enum { BATCH = 4 };
    static const uint8_t low_widths[SECTION_SIZE] = {1, 1, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4};
    static const uint8_t high_widths[SECTION_SIZE] = {0, 5, 6, 6, 7, 7, 7, 7, 8, 8, 8, 8, 8, 8, 8, 8};
    uint8_t any[TILE_ROWS] = {0};
    size_t whole = rows - rows % BATCH;
    for (size_t row = 0; row < whole; row += BATCH, ranks += (size_t)BATCH * ROW_VALUES) {
        vec halves[BATCH];
        UNROLLED
        for (size_t i = 0; i < BATCH; i++)
            halves[i] =
                vec_or(vec_load(ranks + i * ROW_VALUES), vec_load(ranks + i * ROW_VALUES + VEC_BYTES));
        store_le(any + row, vec_or_of_each(halves), BATCH);
    }
    for (size_t at = 0; at < TILE_ROWS; at += VEC_BYTES) {
        vec bits = vec_load(any + at);
        vec low = vec_lookup(vec_load_table(low_widths), vec_and(bits, vec_splat_u8(15)));
        vec high =
            vec_lookup(vec_load_table(high_widths), vec_and(vec_shift_right_u16(bits, 4), vec_splat_u8(15)));
        vec_store(any + at, vec_max_u8(low, high));
    }
    memcpy(widths, any, whole);
    hansa_hans_kernels_scalar.find_widths(ranks, rows - whole, widths + whole);
}

/* Whether a line is full is as good as random, so neither loop branches on it. Multiplying by a power of two
 * gives both halves of a state that has grown past 16 bits. */
static void pack(const uint8_t *ranks, const tile_shape *tile, line_states *states, uint8_t *stream,
                 row_fetch fetch) {
    assert(tile->rows <= TILE_ROWS);
    uint64_t full_lines = tile->full_lines;
    for (size_t row = 0, rows = tile->rows; row < rows; row++, full_lines >>= 1) {
        fetch_for_row(&fetch);
        __builtin_prefetch(stream + STREAM_FETCH_DISTANCE);
        __builtin_prefetch(stream + STREAM_FETCH_DISTANCE + CACHE_LINE);
        size_t full = full_lines & 1;
        vec factor = vec_splat_u16(1U << tile->widths[row]);
        vec keeps_high = vec_splat_u16((unsigned)-full);
        UNROLLED
        for (size_t at = 0; at < LINE_SIZE; at += VEC_BYTES, ranks += VEC_BYTES / 2) {
            vec state = vec_load(states->lines[row] + at);
            vec low = vec_or(vec_multiply_low_u16(state, factor), vec_load_widened(ranks, 1, 2, false));
            vec_store(stream + at, low);
            vec_store(states->lines[row] + at,
                      vec_select_by_top_bit(keeps_high, low, vec_multiply_high_u16(state, factor)));
        }
        stream += full * LINE_SIZE;
    }
}

static void unpack(const uint8_t *stream, const tile_shape *tile, line_states *states, uint8_t *ranks) {
    assert(tile->rows <= TILE_ROWS);
    /* The tiles are read last to first, so the next one's lines lie before these. */
    uint64_t full_lines = tile->full_lines;
    for (size_t row = 0, rows = tile->rows; row < rows; row++, full_lines >>= 1, ranks += ROW_VALUES) {
        __builtin_prefetch(stream - STREAM_FETCH_DISTANCE, 0, 2);
        __builtin_prefetch(stream - STREAM_FETCH_DISTANCE + CACHE_LINE, 0, 2);
        size_t full = full_lines & 1;
        unsigned width = tile->widths[row];
        uint8_t *line = states->lines[row];
        const uint8_t *sources[2] = {line, stream};
        const uint8_t *low_halves = sources[full];
        vec factor = vec_splat_u16(0x10000U >> width);
        vec high_factor = vec_splat_u16((unsigned)(full << 16 >> width));
        vec mask = vec_splat_u16((1U << width) - 1);
        vec digits[4];
        UNROLLED
        for (size_t i = 0; i < 4; i++) {
            vec low = vec_load(low_halves + i * VEC_BYTES);
            vec high = vec_multiply_low_u16(vec_load(line + i * VEC_BYTES), high_factor);
            vec_store(line + i * VEC_BYTES, vec_or(high, vec_multiply_high_u16(low, factor)));
            digits[i] = vec_and(low, mask);
        }
        vec_store(ranks, vec_narrow_u16(digits[0], digits[1]));
        vec_store(ranks + VEC_BYTES, vec_narrow_u16(digits[2], digits[3]));
        stream += full * LINE_SIZE;
    }
}

const hans_kernels ISA_NAME(hansa_hans_kernels) = {split,       join, count, ISA_NAME(hansa_translate),
                                                   find_widths, pack, unpack};
