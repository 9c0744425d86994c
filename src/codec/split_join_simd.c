/* Elements to and from byte planes. A map of one section, which is what exponents need, is applied in the
 * same loop; a wider one goes through the translate kernel. */
#include "codec/steps_simd.h"

#include <assert.h>

/* Elements between two checks for a byte outside the map's section. */
enum { BATCH = 4 * VEC_BYTES };

/* Elements that go through two loops together. */
enum { PIECE = 8 * BATCH };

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

/* Redoes the elements of one batch that strayed. */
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
            mend_strays(map, bytes, out[width - 2] + first, BATCH, out[width - 1] + first);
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

/* For whole stretches. `out` may be `in`. */
ALWAYS_INLINE void move_by_offsets(const uint8_t *in, size_t count, offset_walk *walk, bool adds,
                                   uint8_t *out) {
    offset_walk place = *walk;
    for (size_t stretch = 0; stretch < count; stretch += STRETCH, pass_stretch(&place)) {
        vec row = vec_splat_u16(*place.row);
        UNROLLED
        for (size_t first = 0; first < STRETCH; first += VEC_BYTES / 2) {
            vec values = vec_load(in + 2 * (stretch + first));
            vec offsets = offsets_from(&place, row, first);
            vec_store(out + 2 * (stretch + first),
                      adds ? vec_add_u16(values, offsets) : vec_sub_u16(values, offsets));
        }
    }
    *walk = place;
}

static void split_whole(const uint8_t *elements, size_t count, plane_layout layout, const byte_map *map,
                        uint8_t *const *planes) {
    size_t top = layout.width - 1;
    if (top && map && map->sections == 1) {
        WITH_WIDE_WIDTH(layout.width, split_batches(elements, count, WIDTH, layout.rotation, map, planes))
    } else if (top) {
        WITH_WIDE_WIDTH(layout.width, split_batches(elements, count, WIDTH, layout.rotation, NULL, planes))
        if (map)
            ISA_NAME(hansa_translate)(map, planes[top], planes[top - 1], count, planes[top]);
    } else if (map) {
        ISA_NAME(hansa_translate)(map, elements, NULL, count, planes[0]);
    } else {
        memcpy(planes[0], elements, count);
    }
}

void ISA_NAME(hansa_split)(const uint8_t *elements, size_t count, plane_layout layout, const byte_map *map,
                           offset_walk *walk, uint8_t *const *planes) {
    assert(is_word_width(layout.width) && layout.rotation < 8 && (!walk || layout.width == 2));
    size_t whole = count - count % BATCH;
    if (!walk)
        split_whole(elements, whole, layout, map, planes);
    for (size_t first = 0; walk && first < whole; first += PIECE) {
        _Alignas(VEC_BYTES) uint8_t scaled[2 * PIECE];
        size_t size = min_u64(PIECE, whole - first);
        move_by_offsets(elements + 2 * first, size, walk, false, scaled);
        split_whole(scaled, size, layout, map, (uint8_t *[]){planes[0] + first, planes[1] + first});
    }
    split_plainly(elements, whole, count - whole, layout, map, walk, planes);
}

static void translate_then_join(const uint8_t *const *planes, size_t count, plane_layout layout,
                                const byte_map *map, uint8_t *elements, side_copy copy) {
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
                          const byte_map *map, offset_walk *walk, uint8_t *elements, side_copy copy) {
    assert(is_word_width(layout.width) && layout.rotation < 8 && (!walk || layout.width == 2));
    assert(!copy.to || (count % GROUP_DIGITS == 0 && (uintptr_t)copy.to % CACHE_LINE == 0));
    size_t whole = count - count % BATCH;
    if (layout.width > 1 && map && map->sections == 1 && !map->first) {
        WITH_WIDE_WIDTH(layout.width,
                        join_batches(planes, whole, WIDTH, layout.rotation, map, elements, copy))
    } else {
        translate_then_join(planes, whole, layout, map, elements, copy);
    }
    if (walk)
        move_by_offsets(elements, whole, walk, true, elements);
    join_plainly(planes, whole, count - whole, layout, map, walk, elements);
}
