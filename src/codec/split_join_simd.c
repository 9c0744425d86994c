/* Elements to and from byte planes. A map of one section, which is what exponents need, is applied in the
 * same loop; a wider one goes through the translate kernel. */
#include "codec/kernels_simd.h"

#include <assert.h>

/* Elements between two checks for a byte outside the map's section. */
enum { BATCH = 4 * VEC_BYTES };

/* One round of a transposition. `v` holds `width` vectors in runs of `run`, and each run stands for `2 *
 * unit` bytes of every element. Unzipping parts each run into a low and a high half. */
ALWAYS_INLINE void unzip_runs(vec *v, size_t width, size_t unit) {
    vec result[MAX_PLANES];
    UNROLLED
    for (size_t pair = 0; pair < width / 2; pair++) {
        size_t low = pair / unit * 2 * unit + pair % unit;
        vec_unzip(v[2 * pair], v[2 * pair + 1], unit, &result[low], &result[low + unit]);
    }
    UNROLLED
    for (size_t i = 0; i < width; i++)
        v[i] = result[i];
}

ALWAYS_INLINE void zip_runs(vec *v, size_t width, size_t unit) {
    vec result[MAX_PLANES];
    UNROLLED
    for (size_t pair = 0; pair < width / 2; pair++) {
        size_t low = pair / unit * 2 * unit + pair % unit;
        vec_zip(v[low], v[low + unit], unit, &result[2 * pair], &result[2 * pair + 1]);
    }
    UNROLLED
    for (size_t i = 0; i < width; i++)
        v[i] = result[i];
}

typedef struct section_map {
    vec first;
    vec tables[2];
} section_map;

ALWAYS_INLINE section_map load_section(const byte_map *map) {
    if (!map)
        return (section_map){vec_zero(), {vec_zero(), vec_zero()}};
    return (section_map){vec_splat_u8(map->first),
                         {vec_load_table(map->differences[0][0]), vec_load_table(map->differences[1][0])}};
}

/* `bytes` count from the section's first. Sets top bits in *strays where the result is wrong. */
ALWAYS_INLINE vec look_up(const section_map *map, vec bytes, vec context, vec *strays) {
    vec probe = vec_add_saturated_u8(bytes, vec_splat_u8(0x80 - SECTION_SIZE));
    *strays = vec_or(*strays, probe);
    return vec_select_by_top_bit(context, vec_lookup(map->tables[0], probe),
                                 vec_lookup(map->tables[1], probe));
}

/* The lanes of a vector that lie outside the map's section. */
ALWAYS_INLINE uint32_t stray_lanes(const byte_map *map, vec bytes) {
    return vec_top_bits(
        vec_average_u8(vec_sub_u8(bytes, vec_splat_u8(map->first)), vec_splat_u8(255 - SECTION_SIZE)));
}

/* These two redo the elements of one batch that strayed. */
static __attribute__((noinline)) void mend_split(const byte_map *map, const uint8_t *symbols,
                                                 const uint8_t *context, uint8_t *ranks) {
    for (size_t at = 0; at < BATCH; at += VEC_BYTES) {
        for (uint32_t lanes = stray_lanes(map, vec_load(symbols + at)); lanes; lanes &= lanes - 1) {
            size_t i = at + (size_t)__builtin_ctz(lanes);
            ranks[i] = map->table[context[i] >> 7][symbols[i]];
        }
    }
}

static __attribute__((noinline)) void mend_join(const uint8_t *const *planes, size_t first,
                                                plane_layout layout, const byte_map *map, uint8_t *elements) {
    const uint8_t *ranks = planes[layout.width - 1];
    const uint8_t *low = planes[layout.width - 2];
    for (size_t at = first; at < first + BATCH; at += VEC_BYTES) {
        for (uint32_t lanes = stray_lanes(map, vec_load(ranks + at)); lanes; lanes &= lanes - 1) {
            size_t i = at + (size_t)__builtin_ctz(lanes);
            uint32_t top = (uint32_t)map->table[low[i] >> 7][ranks[i]] << 8 | low[i];
            store_le(elements + (i + 1) * layout.width - 2, (top << 16 | top) >> layout.rotation, 2);
        }
    }
}

ALWAYS_INLINE void split_batches(const uint8_t *elements, size_t count, size_t width, unsigned rotation,
                                 const byte_map *map, uint8_t *const *planes) {
    uint8_t *out[MAX_PLANES];
    memcpy(out, planes, width * sizeof *out);
    section_map section = load_section(map);
    for (size_t first = 0; first < count; first += BATCH) {
        vec strays = vec_zero();
        vec symbols[BATCH / VEC_BYTES];
        UNROLLED
        for (size_t step = 0; step < BATCH; step += VEC_BYTES) {
            size_t i = first + step;
            vec v[MAX_PLANES];
            vec_load_run(elements + i * width, v, width);
            if (width == 8)
                unzip_runs(v, width, 4);
            if (width >= 4)
                unzip_runs(v, width, 2);
            v[width - 2] = vec_rotate_left_u16(v[width - 2], rotation);
            v[width - 1] = vec_rotate_left_u16(v[width - 1], rotation);
            unzip_runs(v, width, 1);
            symbols[step / VEC_BYTES] = v[width - 1];
            if (map)
                v[width - 1] =
                    look_up(&section, vec_sub_u8(v[width - 1], section.first), v[width - 2], &strays);
            UNROLLED
            for (size_t plane = 0; plane < width; plane++) {
                vec_store(out[plane] + i, v[plane]);
                if (plane < width - 1 && step % CACHE_LINE == 0)
                    __builtin_prefetch(out[plane] + i + FETCH_DISTANCE, 0, 3);
            }
        }
        if (map && __builtin_expect(vec_any_top_bit(strays), 0)) {
            uint8_t bytes[BATCH];
            UNROLLED
            for (size_t step = 0; step < BATCH; step += VEC_BYTES)
                vec_store(bytes + step, symbols[step / VEC_BYTES]);
            mend_split(map, bytes, out[width - 2] + first, out[width - 1] + first);
        }
    }
}

ALWAYS_INLINE void join_batches(const uint8_t *const *planes, size_t count, size_t width, unsigned rotation,
                                const byte_map *map, uint8_t *elements, side_copy copy) {
    const uint8_t *in[MAX_PLANES];
    memcpy(in, planes, width * sizeof *in);
    section_map section = load_section(map);
    for (size_t first = 0; first < count; first += BATCH) {
        vec strays = vec_zero();
        UNROLLED
        for (size_t step = 0; step < BATCH; step += VEC_BYTES) {
            size_t i = first + step;
            vec v[MAX_PLANES];
            UNROLLED
            for (size_t plane = 0; plane < width; plane++) {
                v[plane] = vec_load(in[plane] + i);
                if (plane < width - 1 && step % CACHE_LINE == 0)
                    __builtin_prefetch(in[plane] + i + FETCH_DISTANCE, 0, 3);
            }
            if (map)
                v[width - 1] = look_up(&section, v[width - 1], v[width - 2], &strays);
            zip_runs(v, width, 1);
            v[width - 2] = vec_rotate_left_u16(v[width - 2], -rotation % 16);
            v[width - 1] = vec_rotate_left_u16(v[width - 1], -rotation % 16);
            if (width >= 4)
                zip_runs(v, width, 2);
            if (width == 8)
                zip_runs(v, width, 4);
            vec_store_run(elements + i * width, v, width);
            if (copy.to)
                stream_lines(copy.to + i * width, copy.from + i * width, width * VEC_BYTES);
        }
        if (map && __builtin_expect(vec_any_top_bit(strays), 0))
            mend_join(planes, first, (plane_layout){(unsigned)width, rotation}, map, elements);
    }
}

void ISA_NAME(hansa_split)(const uint8_t *elements, size_t count, plane_layout layout, const byte_map *map,
                           uint8_t *const *planes) {
    assert(is_word_width(layout.width) && layout.rotation < 8);
    size_t whole = count - count % BATCH;
    size_t top = layout.width - 1;
    if (top && map && map->sections == 1) {
        WITH_WIDE_WIDTH(layout.width, split_batches(elements, whole, WIDTH, layout.rotation, map, planes))
    } else if (top) {
        WITH_WIDE_WIDTH(layout.width, split_batches(elements, whole, WIDTH, layout.rotation, NULL, planes))
        if (map)
            ISA_NAME(hansa_translate)(map, planes[top], planes[top - 1], whole, planes[top]);
    } else if (map) {
        ISA_NAME(hansa_translate)(map, elements, NULL, whole, planes[0]);
    } else {
        memcpy(planes[0], elements, whole);
    }
    split_plainly(elements, whole, count - whole, layout, map, planes);
}

static void translate_then_join(const uint8_t *const *planes, size_t count, plane_layout layout,
                                const byte_map *map, uint8_t *elements, side_copy copy) {
    enum { PIECE = 8 * BATCH };
    size_t top = layout.width - 1;
    _Alignas(VEC_BYTES) uint8_t symbols[PIECE];
    for (size_t first = 0; first < count; first += PIECE) {
        size_t size = min_u64(PIECE, count - first);
        size_t at = first * layout.width;
        const uint8_t *piece[MAX_PLANES];
        for (size_t plane = 0; plane <= top; plane++)
            piece[plane] = planes[plane] + first;
        side_copy piece_copy = copy.to ? (side_copy){copy.from + at, copy.to + at} : NO_COPY;
        if (map) {
            ISA_NAME(hansa_translate)
            (map, piece[top], top ? piece[top - 1] : NULL, size, top ? symbols : elements + at);
            piece[top] = symbols;
        } else if (!top) {
            memcpy(elements + at, piece[0], size);
        }
        if (top) {
            WITH_WIDE_WIDTH(layout.width, join_batches(piece, size, WIDTH, layout.rotation, NULL,
                                                       elements + at, piece_copy))
        } else if (copy.to) {
            ISA_NAME(hansa_copy_past_cache)(piece_copy.to, piece_copy.from, size);
        }
    }
}

void ISA_NAME(hansa_join)(const uint8_t *const *planes, size_t count, plane_layout layout,
                          const byte_map *map, uint8_t *elements, side_copy copy) {
    assert(is_word_width(layout.width) && layout.rotation < 8);
    assert(!copy.to || (count % GROUP_DIGITS == 0 && (uintptr_t)copy.to % CACHE_LINE == 0));
    size_t whole = count - count % BATCH;
    if (layout.width > 1 && map && map->sections == 1 && !map->first) {
        WITH_WIDE_WIDTH(layout.width,
                        join_batches(planes, whole, WIDTH, layout.rotation, map, elements, copy))
    } else {
        translate_then_join(planes, whole, layout, map, elements, copy);
    }
    join_plainly(planes, whole, count - whole, layout, map, elements);
}
