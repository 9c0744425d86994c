/* Elements to and from byte planes, 64 at a time. Dealing the bytes of a run of vectors into odd and even
 * ones parts them into planes after log2(width) rounds, and interleaving the run's halves undoes one round.
 */
#include "codec/steps_avx512.h"

#include <assert.h>

/* `bits` in the top 16-bit lane of each element, and 0 in the others. */
ALWAYS_INLINE wide_vec top_rotation(unsigned bits, size_t width) {
    __mmask32 tops = width == 2 ? 0xFFFFFFFF : width == 4 ? 0xAAAAAAAA : 0x88888888;
    return _mm512_maskz_set1_epi16(tops, (short)bits);
}

ALWAYS_INLINE void split_runs(const uint8_t *elements, size_t count, size_t width, unsigned rotation,
                              const byte_map *map, offset_walk *walk, uint8_t *const *planes) {
    uint8_t *out[MAX_PLANES];
    memcpy(out, planes, width * sizeof *out);
    map_window window = map ? window_of(map) : (map_window){0};
    wide_vec turns = top_rotation(rotation, width);
    for (size_t at = 0; at < count; at += WIDE_BYTES) {
        wide_vec run[MAX_PLANES];
        wide_vec offsets[MAX_PLANES] = {0};
        if (walk)
            take_offsets(walk, offsets);
        UNROLLED
        for (size_t i = 0; i < width; i++, elements += WIDE_BYTES) {
            run[i] = _mm512_sub_epi16(wide_load(elements), offsets[i]);
            run[i] = _mm512_shldv_epi16(run[i], run[i], turns);
        }
        UNROLLED
        for (size_t parts = 1; parts < width; parts *= 2)
            deal_bytes(run, width);
        if (map)
            run[width - 1] = map_bytes(map, &window, run[width - 1], run[width - 2]);
        UNROLLED
        for (size_t plane = 0; plane < width; plane++) {
            _mm512_storeu_si512(out[plane] + at, run[plane]);
            if (plane < width - 1)
                __builtin_prefetch(out[plane] + at + FETCH_DISTANCE, 0, 3);
        }
    }
}

ALWAYS_INLINE void join_runs(const uint8_t *const *planes, size_t count, size_t width, unsigned rotation,
                             const byte_map *map, offset_walk *walk, uint8_t *elements, side_copy copy) {
    const uint8_t *in[MAX_PLANES];
    memcpy(in, planes, width * sizeof *in);
    map_window window = map ? window_of(map) : (map_window){0};
    wide_vec turns = top_rotation(rotation, width);
    for (size_t at = 0; at < count; at += WIDE_BYTES) {
        wide_vec run[MAX_PLANES];
        wide_vec offsets[MAX_PLANES] = {0};
        if (walk)
            take_offsets(walk, offsets);
        UNROLLED
        for (size_t plane = 0; plane < width; plane++) {
            run[plane] = _mm512_loadu_si512(in[plane] + at);
            if (plane < width - 1)
                __builtin_prefetch(in[plane] + at + FETCH_DISTANCE, 0, 3);
        }
        if (map)
            run[width - 1] = map_bytes(map, &window, run[width - 1], run[width - 2]);
        UNROLLED
        for (size_t parts = 1; parts < width; parts *= 2)
            interleave_bytes(run, width);
        UNROLLED
        for (size_t i = 0; i < width; i++) {
            size_t place = at * width + i * WIDE_BYTES;
            wide_store(elements + place,
                       _mm512_add_epi16(_mm512_shrdv_epi16(run[i], run[i], turns), offsets[i]));
            if (copy.to)
                stream_lines(copy.to + place, copy.from + place, WIDE_BYTES);
        }
    }
}

static void move_bytes(const uint8_t *in, size_t count, const byte_map *map, uint8_t *out) {
    if (map)
        ISA_NAME(hansa_translate)(map, in, NULL, count, out);
    else
        memcpy(out, in, count);
}

void ISA_NAME(hansa_split)(const uint8_t *elements, size_t count, plane_layout layout, const byte_map *map,
                           offset_walk *walk, uint8_t *const *planes) {
    assert(is_word_width(layout.width) && layout.rotation < 8 && (!walk || layout.width == 2));
    size_t whole = count - count % WIDE_BYTES;
    if (layout.width == 1) {
        move_bytes(elements, whole, map, planes[0]);
    } else if (walk) {
        offset_walk place = *walk;
        split_runs(elements, whole, 2, layout.rotation, map, &place, planes);
        *walk = place;
    } else {
        WITH_WIDE_WIDTH(layout.width, split_runs(elements, whole, WIDTH, layout.rotation, map, NULL, planes))
    }
    split_plainly(elements, whole, count - whole, layout, map, walk, planes);
}

void ISA_NAME(hansa_join)(const uint8_t *const *planes, size_t count, plane_layout layout,
                          const byte_map *map, offset_walk *walk, uint8_t *elements, side_copy copy) {
    assert(is_word_width(layout.width) && layout.rotation < 8 && (!walk || layout.width == 2));
    assert(!copy.to || (count % GROUP_DIGITS == 0 && (uintptr_t)copy.to % CACHE_LINE == 0));
    size_t whole = count - count % WIDE_BYTES;
    if (layout.width == 1) {
        move_bytes(planes[0], whole, map, elements);
        if (copy.to)
            ISA_NAME(hansa_copy_past_cache)(copy.to, copy.from, whole);
    } else if (walk) {
        offset_walk place = *walk;
        join_runs(planes, whole, 2, layout.rotation, map, &place, elements, copy);
        *walk = place;
    } else {
        WITH_WIDE_WIDTH(layout.width,
                        join_runs(planes, whole, WIDTH, layout.rotation, map, NULL, elements, copy))
    }
    join_plainly(planes, whole, count - whole, layout, map, walk, elements);
}
