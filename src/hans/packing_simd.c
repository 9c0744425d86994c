/* The kernels between values and a core's stream. */
#include "hans/rows_simd.h"

#include "lookup/sections_simd.h"
#ifdef HANSA_TARGET_AVX512
#include "lookup/translate_avx512.h"
#endif

#include <assert.h>

/* About two tiles of weights. */
enum { STREAM_FETCH_DISTANCE = 4096 };

/* From the OR of each row's two vectors of ranks. */
ALWAYS_INLINE void find_widths(vec *merged, size_t rows, uint8_t *widths) {
    enum { BATCH = 4 };
    static const uint8_t low_widths[SECTION_SIZE] = {1, 1, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4};
    static const uint8_t high_widths[SECTION_SIZE] = {0, 5, 6, 6, 7, 7, 7, 7, 8, 8, 8, 8, 8, 8, 8, 8};
    for (size_t row = rows; row < TILE_ROWS; row++)
        merged[row] = vec_zero();
    uint8_t any[TILE_ROWS];
    for (size_t row = 0; row < TILE_ROWS; row += BATCH)
        store_le(any + row, vec_or_of_each(merged + row), BATCH);
    for (size_t at = 0; at < TILE_ROWS; at += VEC_BYTES) {
        vec bits = vec_load(any + at);
        vec low = vec_lookup(vec_load_table(low_widths), vec_and(bits, vec_splat_u8(15)));
        vec high =
            vec_lookup(vec_load_table(high_widths), vec_and(vec_shift_right_u16(bits, 4), vec_splat_u8(15)));
        vec_store(any + at, vec_max_u8(low, high));
    }
    memcpy(widths, any, rows);
}

ALWAYS_INLINE void rank_rows(const uint8_t *values, size_t rows, size_t width, uint8_t *mantissa,
                             store_way way, const byte_map *map, unsigned sections, uint8_t *ranks,
                             vec *merged, row_fetch fetch) {
    vec first = vec_splat_u8(map->first);
    for (size_t row = 0; row < rows; row++, ranks += ROW_VALUES) {
        fetch_for_row(&fetch);
        vec keys[2];
        vec found[2];
        split_row(values + row * ROW_VALUES * width, width, mantissa + row * ROW_VALUES * (width - 1), way,
                  true, keys);
#ifdef HANSA_TARGET_AVX512
        (void)first, (void)sections;
        look_up_pair(map->table[0], keys, found);
        vec_put_all(ranks, found, 2, false);
#else
        vec index[2] = {vec_sub_u8(keys[0], first), vec_sub_u8(keys[1], first)};
        bool strayed = look_up_sections(map, 0, sections, index, 2, found);
        vec_put_all(ranks, found, 2, false);
        if (__builtin_expect(strayed, 0)) {
            UNROLLED
            for (size_t half = 0; half < 2; half++) {
                translate_strays(map, index[half], NULL, ranks + half * VEC_BYTES);
                found[half] = vec_load(ranks + half * VEC_BYTES);
            }
        }
#endif
        merged[row] = vec_or(found[0], found[1]);
    }
}

void ISA_NAME(hansa_hans_rank)(const uint8_t *values, size_t rows, value_form form, uint8_t *mantissa,
                               const byte_map *map, uint8_t *ranks, uint8_t *widths, row_fetch fetch) {
    assert(rows <= TILE_ROWS && mantissa && (form.width == 2 || form.width == 4));
    vec merged[TILE_ROWS];
    store_way way = way_to(mantissa, form);
    if (form.width == 2 && fetch.lines_per_row == 1 && map->sections == USUAL_SECTIONS)
        rank_rows(values, rows, 2, mantissa, way, map, USUAL_SECTIONS, ranks, merged,
                  (row_fetch){fetch.from, 1});
    else if (form.width == 4 && fetch.lines_per_row == 3 && map->sections == USUAL_SECTIONS)
        rank_rows(values, rows, 4, mantissa, way, map, USUAL_SECTIONS, ranks, merged,
                  (row_fetch){fetch.from, 3});
    else if (form.width == 2)
        rank_rows(values, rows, 2, mantissa, way, map, map->sections, ranks, merged, fetch);
    else
        rank_rows(values, rows, 4, mantissa, way, map, map->sections, ranks, merged, fetch);
    find_widths(merged, rows, widths);
}

/* Constants by a row's width, each twice, because a vector fills quickest with 32 bits from memory. */
typedef struct width_constants {
    uint32_t power;      /* 2^width */
    uint32_t mask;       /* one less */
    uint32_t if_full[2]; /* 0, and 2^(16 - width) */
} width_constants;

#define OF_WIDTH(width)                                                                                      \
    {                                                                                                        \
        0x10001U << (width), (0x10001U << (width)) - 0x10001, {                                              \
            0, 0x10001U << (16 - (width))                                                                    \
        }                                                                                                    \
    }
static const width_constants by_width[9] = {{0},         OF_WIDTH(1), OF_WIDTH(2), OF_WIDTH(3), OF_WIDTH(4),
                                            OF_WIDTH(5), OF_WIDTH(6), OF_WIDTH(7), OF_WIDTH(8)};

/* Multiplying by a power of two gives both halves of a state that has grown past 16 bits. */
ALWAYS_INLINE void pack_row(const uint8_t *ranks, unsigned width, uint8_t *line, bool is_full,
                            uint8_t *stream) {
    vec factor = vec_splat_u32(by_width[width].power);
    vec low[4];
    vec high[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        vec state = vec_load(line + i * VEC_BYTES);
        low[i] = vec_or(vec_multiply_low_u16(state, factor),
                        vec_load_widened(ranks + i * VEC_BYTES / 2, 1, 2, false));
        high[i] = vec_multiply_high_u16(state, factor);
    }
    vec_put_all(line, is_full ? high : low, 4, false);
    if (is_full)
        vec_put_all(stream, low, 4, false);
}

ALWAYS_INLINE void fetch_for_line(const uint8_t *stream) {
    fetch_ahead(stream, STREAM_FETCH_DISTANCE);
    fetch_ahead(stream, STREAM_FETCH_DISTANCE + CACHE_LINE);
}

/* Whether a line is full is as good as random, so each kind has its own loop. */
ALWAYS_INLINE void pack_rows(const uint8_t *ranks, const tile_shape *tile, line_states *states,
                             uint8_t *stream, row_fetch fetch) {
    uint64_t others = (tile->rows < TILE_ROWS ? (1ULL << tile->rows) - 1 : UINT64_MAX) & ~tile->full_lines;
    for (uint64_t lines = tile->full_lines; lines; lines &= lines - 1, stream += LINE_SIZE) {
        size_t row = (size_t)__builtin_ctzll(lines);
        fetch_for_row(&fetch);
        fetch_for_line(stream);
        pack_row(ranks + row * ROW_VALUES, tile->widths[row], states->lines[row], true, stream);
    }
    /* The widths will take as much room as a line. */
    fetch_for_line(stream);
    for (; others; others &= others - 1) {
        size_t row = (size_t)__builtin_ctzll(others);
        fetch_for_row(&fetch);
        pack_row(ranks + row * ROW_VALUES, tile->widths[row], states->lines[row], false, NULL);
    }
}

void ISA_NAME(hansa_hans_pack)(const uint8_t *ranks, const tile_shape *tile, line_states *states,
                               uint8_t *stream, row_fetch fetch) {
    assert(tile->rows <= TILE_ROWS);
    if (fetch.lines_per_row == 1)
        pack_rows(ranks, tile, states, stream, (row_fetch){fetch.from, 1});
    else
        pack_rows(ranks, tile, states, stream, fetch);
}

/* Gives a row's ranks in the order that packing gives, with no branch on whether the line is full. */
ALWAYS_INLINE void unpack_row(const uint8_t *stream, size_t full, unsigned width, uint8_t *line,
                              vec ranks[2]) {
    const uint8_t *sources[2] = {line, stream};
    const uint8_t *low_halves = sources[full];
    vec factor = vec_splat_u32(by_width[width].if_full[1]);
    vec high_factor = vec_splat_u32(by_width[width].if_full[full]);
    vec mask = vec_splat_u32(by_width[width].mask);
    vec digits[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        vec low = vec_load(low_halves + i * VEC_BYTES);
        vec high = vec_multiply_low_u16(vec_load(line + i * VEC_BYTES), high_factor);
        vec_store(line + i * VEC_BYTES, vec_or(high, vec_multiply_high_u16(low, factor)));
        digits[i] = vec_and(low, mask);
    }
    ranks[0] = vec_pack_unsigned_i16(digits[0], digits[1]);
    ranks[1] = vec_pack_unsigned_i16(digits[2], digits[3]);
}

ALWAYS_INLINE void find_tops(const rank_maps *maps, unsigned width, const vec ranks[2], vec tops[2]) {
#ifdef HANSA_TARGET_AVX512
    const uint8_t *table = maps->by_width[0].table[0];
    if (__builtin_expect(width > 6, 0)) {
        look_up_pair(table, ranks, tops);
        return;
    }
    tops[0] = vec_lookup_64(table, ranks[0]);
    tops[1] = vec_lookup_64(table, ranks[1]);
#else
    if (__builtin_expect(width > USUAL_WIDTH, 0)) {
        const byte_map *map = &maps->by_width[width - USUAL_WIDTH];
        look_up_sections(map, 0, map->sections, ranks, 2, tops);
        return;
    }
    /* The map has two sections, and a shuffle heeds only an index's low four bits and its top one. */
    const uint8_t(*differences)[SECTION_SIZE] = maps->by_width[0].differences[0];
    UNROLLED
    for (size_t i = 0; i < 2; i++)
        tops[i] =
            vec_xor(vec_lookup(vec_load_table(differences[1]), ranks[i]),
                    vec_lookup(vec_load_table(differences[0]), vec_add_u8(ranks[i], vec_splat_u8(0x70))));
#endif
}

/* Each row goes all the way to its values, which keeps memory busy all the time. The tiles are read last to
 * first, so the next one lies before this in every buffer. */
ALWAYS_INLINE void unpack_rows(const uint8_t *stream, const tile_shape *tile, line_states *states,
                               const rank_maps *maps, const uint8_t *mantissa, size_t size, uint8_t *values,
                               store_way way) {
    int64_t to_next_tile = -(int64_t)(TILE_VALUES * size);
    uint64_t full_lines = tile->full_lines;
    row_fetch fetch = {(const uint8_t *)((uintptr_t)mantissa - TILE_VALUES * (size - 1)), size - 1};
    for (size_t row = 0, rows = tile->rows; row < rows; row++, full_lines >>= 1) {
        __builtin_prefetch(stream - STREAM_FETCH_DISTANCE, 0, 2);
        __builtin_prefetch(stream - STREAM_FETCH_DISTANCE + CACHE_LINE, 0, 2);
        fetch_for_row(&fetch);
        vec ranks[2];
        vec tops[2];
        unsigned width = tile->widths[row];
        unpack_row(stream, full_lines & 1, width, states->lines[row], ranks);
        find_tops(maps, width, ranks, tops);
        if (size == 2) {
            vec joined[4];
            UNROLLED
            for (size_t i = 0; i < 2; i++)
                vec_zip(vec_order_for_zips(vec_load(mantissa + i * VEC_BYTES), 1), tops[i], 1, &joined[2 * i],
                        &joined[2 * i + 1]);
            put_vectors(values, joined, 4, way, to_next_tile);
        } else {
            vec ordered[2] = {vec_order_packed(tops[0], 1), vec_order_packed(tops[1], 1)};
            /* Loads widen their parts more cheaply than the shuffles that compilers would make of this. */
            __asm__("" : "+m"(ordered));
            join_row(mantissa, (const uint8_t *)ordered, 4, values, way, to_next_tile);
        }
        stream += (full_lines & 1) * LINE_SIZE;
        mantissa += ROW_VALUES * (size - 1);
        values += ROW_VALUES * size;
    }
}

void ISA_NAME(hansa_hans_unpack)(const uint8_t *stream, const tile_shape *tile, line_states *states,
                                 const rank_maps *maps, tile_values out) {
    assert(tile->rows <= TILE_ROWS && (out.form.width == 2 || out.form.width == 4));
    store_way way = way_to(out.values, out.form);
    if (out.form.width == 2)
        unpack_rows(stream, tile, states, maps, out.mantissa, 2, out.values, way);
    else
        unpack_rows(stream, tile, states, maps, out.mantissa, 4, out.values, way);
}
