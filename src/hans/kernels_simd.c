#include "hans/kernels.h"

#include "lookup/translate_simd.h"

_Static_assert(ROW_VALUES == 2 * VEC_BYTES, "a row of bytes is two vectors");

ALWAYS_INLINE void fetch_for_row(row_fetch *fetch) {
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

ALWAYS_INLINE void split_values(const uint8_t *values, size_t count, size_t width, uint8_t *mantissa,
                                bool streams, bool as_keys, uint8_t *tops) {
    for (size_t i = 0; i < count; i += VEC_BYTES) {
        vec low[3];
        vec top = vec_load_apart(values + i * width, width, low);
        if (mantissa)
            put_vectors(mantissa + i * (width - 1), low, width - 1, streams);
        vec_store(tops + i,
                  as_keys ? vec_sub_u8(vec_add_u8(top, top), vec_greater_i8(vec_zero(), top)) : top);
    }
}

static void split(const uint8_t *values, size_t rows, value_form form, uint8_t *mantissa, bool as_keys,
                  uint8_t *tops) {
    if (form.width == 2)
        split_values(values, rows * ROW_VALUES, 2, mantissa, streams_to(mantissa, form), as_keys, tops);
    else
        split_values(values, rows * ROW_VALUES, 4, mantissa, streams_to(mantissa, form), as_keys, tops);
}

ALWAYS_INLINE void join_values(const uint8_t *mantissa, const uint8_t *tops, size_t count, size_t width,
                               uint8_t *values, bool streams) {
    for (size_t i = 0; i < count; i += VEC_BYTES) {
        vec joined[4];
        vec_load_together(mantissa + i * (width - 1), tops + i, width, joined);
        put_vectors(values + i * width, joined, width, streams);
    }
}

static void join(const uint8_t *mantissa, const uint8_t *tops, size_t rows, value_form form,
                 uint8_t *values) {
    if (form.width == 2)
        join_values(mantissa, tops, rows * ROW_VALUES, 2, values, streams_to(values, form));
    else
        join_values(mantissa, tops, rows * ROW_VALUES, 4, values, streams_to(values, form));
}

/* Counts the 16 keys from `first` up. Each byte of a counter holds two of them, four bits apiece, so a
 * look-up and an add serve two keys, and the counters are emptied after 14 vectors. */
static void count_section(const uint8_t *keys, size_t rows, uint8_t first, uint32_t counts[256],
                          row_fetch fetch) {
    enum { PAIRS = SECTION_SIZE / 2, BATCH_ROWS = 7 };
    /* Read from 14 - 2p, this is the table for pair p. */
    static const uint8_t increments[2 * SECTION_SIZE] = {[14] = 0x01, [15] = 0x10};
    vec totals[SECTION_SIZE] = {0};
    for (size_t row = 0; row < rows;) {
        vec counters[PAIRS] = {0};
        for (size_t end = min_u64(rows, row + BATCH_ROWS); row < end; row++) {
            fetch_for_row(&fetch);
            UNROLLED
            for (size_t at = 0; at < ROW_VALUES; at += VEC_BYTES) {
                vec index = vec_sub_u8(vec_load(keys + row * ROW_VALUES + at), vec_splat_u8(first));
                index = vec_add_saturated_u8(index, vec_splat_u8(0x80 - SECTION_SIZE));
                UNROLLED
                for (size_t pair = 0; pair < PAIRS; pair++)
                    counters[pair] = vec_add_u8(
                        counters[pair], vec_lookup(vec_load_table(increments + 14 - 2 * pair), index));
            }
        }
        /* A tile is 128 vectors, so these totals fit in bytes. */
        UNROLLED
        for (size_t key = 0; key < SECTION_SIZE; key++)
            totals[key] = vec_add_u8(
                totals[key], vec_and(vec_shift_right_u16(counters[key / 2], key % 2 * 4), vec_splat_u8(15)));
    }
    for (size_t key = 0; key < SECTION_SIZE; key++)
        counts[(uint8_t)(first + key)] += vec_sum_u8(totals[key]);
}

static void count(const byte_map *common, const uint8_t *keys, size_t rows, uint32_t counts[256],
                  row_fetch fetch) {
    /* Beyond this, counting one key at a time is faster. */
    enum { MOST_SECTIONS = 8 };
    if (common->sections > MOST_SECTIONS) {
        hansa_hans_kernels_scalar.count(common, keys, rows, counts, fetch);
        return;
    }
    for (unsigned section = 0; section < common->sections; section++, fetch.lines_per_row = 0)
        count_section(keys, rows, (uint8_t)(common->first + section * SECTION_SIZE), counts, fetch);
    vec first = vec_splat_u8(common->first);
    vec limit_complement = vec_splat_u8(255 - common->sections * SECTION_SIZE);
    for (; rows; rows--, keys += ROW_VALUES) {
        vec low = vec_average_u8(vec_sub_u8(vec_load(keys), first), limit_complement);
        vec high = vec_average_u8(vec_sub_u8(vec_load(keys + VEC_BYTES), first), limit_complement);
        if (!vec_top_bits(vec_or(low, high)))
            continue;
        for (uint64_t strays = vec_top_bits(low) | (uint64_t)vec_top_bits(high) << VEC_BYTES; strays;
             strays &= strays - 1)
            counts[keys[__builtin_ctzll(strays)]]++;
    }
}

static void find_widths(const uint8_t *ranks, size_t rows, uint8_t *widths) {
    enum { BATCH = 4 };
    size_t row = 0;
    for (; row + BATCH <= rows; row += BATCH, ranks += (size_t)BATCH * ROW_VALUES) {
        vec halves[BATCH];
        UNROLLED
        for (size_t i = 0; i < BATCH; i++)
            halves[i] =
                vec_or(vec_load(ranks + i * ROW_VALUES), vec_load(ranks + i * ROW_VALUES + VEC_BYTES));
        uint32_t any = vec_or_of_each(halves) | 0x01010101;
        UNROLLED
        for (size_t i = 0; i < BATCH; i++)
            widths[row + i] = (uint8_t)(32 - __builtin_clz(any >> 8 * i & 255));
    }
    hansa_hans_kernels_scalar.find_widths(ranks, rows - row, widths + row);
}

/* Whether a line is full is as good as random, so neither loop branches on it. Multiplying by a power of two
 * gives both halves of a state that has grown past 16 bits. */
static void pack(const uint8_t *ranks, const tile_shape *tile, line_states *states, uint8_t *stream,
                 row_fetch fetch) {
    uint64_t full_lines = tile->full_lines;
    for (size_t row = 0, rows = tile->rows; row < rows; row++, full_lines >>= 1) {
        fetch_for_row(&fetch);
        size_t full = full_lines & 1;
        vec factor = vec_splat_u16(1U << tile->widths[row]);
        vec keeps_high = vec_splat_u16((unsigned)-full);
        UNROLLED
        for (size_t at = 0; at < LINE_SIZE; at += VEC_BYTES, ranks += VEC_BYTES / 2) {
            vec state = vec_load(states->lines[row] + at);
            vec low = vec_or(vec_multiply_low_u16(state, factor), vec_load_widened_u8(ranks));
            vec_store(stream + at, low);
            vec_store(states->lines[row] + at,
                      vec_select_by_top_bit(keeps_high, low, vec_multiply_high_u16(state, factor)));
        }
        stream += full * LINE_SIZE;
    }
}

static void unpack(const uint8_t *stream, const tile_shape *tile, line_states *states, uint8_t *ranks,
                   row_fetch fetch) {
    /* The tiles are read last to first, so the next one's lines lie before these. */
    enum { FETCH_BEHIND = 4096 };
    uint64_t full_lines = tile->full_lines;
    for (size_t row = 0, rows = tile->rows; row < rows; row++, full_lines >>= 1, ranks += ROW_VALUES) {
        fetch_for_row(&fetch);
        __builtin_prefetch(stream - FETCH_BEHIND, 0, 2);
        __builtin_prefetch(stream - FETCH_BEHIND + CACHE_LINE, 0, 2);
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

static void fence(void) {
    vec_stream_fence();
}

const hans_kernels ISA_NAME(hansa_hans_kernels) = {split,       join, count,  ISA_NAME(hansa_translate),
                                                   find_widths, pack, unpack, fence};
