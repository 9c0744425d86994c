/* Holds every SIMD kernel against its scalar twin, at every tail length and alignment, beside guard pages. */
#include "support.h"

#include "codec/kernels.h"
#include "codec/scale_kernels.h"
#include "hash/hash.h"
#include "simd/fence.h"

enum { LONGEST = 1300, ROOM = 8 * 2048 + 256, SPARE = 64, UNTOUCHED = 0xA5, EXIT_SKIPPED = 77 };

static const codec_kernels *twin = &hansa_codec_kernels_scalar;
static const codec_kernels *simd;
static isa_level level;
static guarded inputs[MAX_PLANES + 1];
static guarded outputs[MAX_PLANES + 1];
static _Alignas(CACHE_LINE) uint8_t expected[MAX_PLANES + 1][ROOM];

static uint8_t *fresh_input(size_t which, size_t size, unsigned placement) {
    uint8_t *place = guarded_place(inputs[which], size, placement);
    random_fill(place, size);
    return place;
}

/* The bytes around an output, as far as they are not a guard page. */
static guarded surroundings(size_t which, uint8_t *place, size_t size) {
    guarded memory = outputs[which];
    return (guarded){place - min_u64(SPARE, (size_t)(place - memory.start)),
                     place + size + min_u64(SPARE, (size_t)(memory.end - place) - size)};
}

static uint8_t *fresh_output(size_t which, size_t size, unsigned placement) {
    uint8_t *place = guarded_place(outputs[which], size, placement);
    guarded around = surroundings(which, place, size);
    memset(around.start, UNTOUCHED, (size_t)(around.end - around.start));
    return place;
}

static void check_output(size_t which, uint8_t *place, size_t size, unsigned placement) {
    if (memcmp(place, expected[which], size) != 0)
        fail_msg("output %zu of %zu bytes at placement %u differs from the twin's", which, size, placement);
    guarded around = surroundings(which, place, size);
    for (const uint8_t *at = around.start; at < around.end; at = at + 1 == place ? place + size : at + 1)
        if ((at < place || at >= place + size) && *at != UNTOUCHED)
            fail_msg("output %zu of %zu bytes at placement %u was overrun", which, size, placement);
}

/* Short lengths get every placement. Longer ones get both guard pages and one alignment. */
static void at_every_length(void (*check)(size_t count, unsigned placement)) {
    for (size_t count = 0; count <= LONGEST; count++) {
        bool all = count <= 160 || count % GROUP_DIGITS == 0;
        for (unsigned placement = 0; placement < (all ? PLACEMENTS : 3U); placement++)
            check(count, all || placement < 2 ? placement : (unsigned)random_below(PLACEMENTS));
    }
}

static void random_map(byte_map *map) {
    random_fill(map->table[0], 256);
    memcpy(map->table[1], map->table[0], 256);
    if (random_below(4))
        random_fill(map->table[1], 256);
    hansa_byte_map_focus(map, random_below(2) ? (uint8_t)random_bits() : 0,
                         random_below(2) ? 1 : 1 + (unsigned)random_below(MAX_SECTIONS));
}

/* Mostly inside the map's sections, so that both the fast path and the mending of strays decide results. */
static void fill_for_map(const byte_map *map, uint8_t *out, size_t count) {
    size_t odds = (size_t)1 << random_below(10);
    for (size_t i = 0; i < count; i++)
        out[i] =
            (uint8_t)(map->first + random_below(random_below(odds) ? map->sections * SECTION_SIZE : 256));
}

static void check_translate(size_t count, unsigned placement) {
    byte_map map;
    random_map(&map);
    uint8_t *in = fresh_input(0, count, placement);
    const uint8_t *context = random_below(3) ? fresh_input(1, count, placement) : NULL;
    uint8_t *out = fresh_output(0, count, placement);
    fill_for_map(&map, in, count);
    twin->translate(&map, in, context, count, expected[0]);
    simd->translate(&map, random_below(2) ? memcpy(out, in, count) : in, context, count, out);
    check_output(0, out, count, placement);
}

/* Its tables end at guard pages. */
static offset_walk random_walk(size_t count) {
    size_t length = STRETCH + random_below(random_below(2) ? 4 : 700);
    size_t first = random_below(length);
    size_t stride = random_below(4) != 0;
    size_t rows = scaled_row_count(length, first, count + !count);
    const uint8_t *columns = fresh_input(6, 2 * (stride * length + STRETCH), 0);
    return (offset_walk){(const uint16_t *)fresh_input(7, 2 * rows, 0),
                         (const uint16_t *)columns + stride * first, stride, (ptrdiff_t)(length - first),
                         length};
}

static void check_split_and_join(size_t count, unsigned placement, plane_layout layout) {
    byte_map some_map;
    random_map(&some_map);
    const byte_map *map = random_below(3) ? &some_map : NULL;
    size_t size = count * layout.width;
    const uint8_t *planes[MAX_PLANES];
    uint8_t *twin_planes[MAX_PLANES];
    uint8_t *out_planes[MAX_PLANES];
    for (size_t plane = 0; plane < layout.width; plane++) {
        uint8_t *in = fresh_input(plane, count, placement);
        if (plane == layout.width - 1)
            fill_for_map(&some_map, in, count);
        planes[plane] = in;
        twin_planes[plane] = expected[plane];
        out_planes[plane] = fresh_output(plane, count, placement);
    }

    uint8_t *elements = guarded_place(inputs[MAX_PLANES], size, placement);
    offset_walk walks[5];
    offset_walk *walk[COUNT_OF(walks)] = {NULL};
    bool is_scaled = layout.width == 2 && random_below(2);
    for (size_t i = 0; is_scaled && i < COUNT_OF(walks); i++) {
        walks[i] = i ? walks[0] : random_walk(count);
        walk[i] = &walks[i];
    }
    twin->join(planes, count, layout, NULL, walk[0], elements, NO_COPY);
    twin->split(elements, count, layout, map, walk[1], twin_planes);
    simd->split(elements, count, layout, map, walk[2], out_planes);
    for (size_t plane = 0; plane < layout.width; plane++) {
        check_output(plane, out_planes[plane], count, placement);
        if (!map)
            assert_memory_equal(out_planes[plane], planes[plane], count);
    }

    side_copy copy =
        count % GROUP_DIGITS ? NO_COPY : (side_copy){elements, fresh_output(1, size, placement % 2)};
    uint8_t *out = fresh_output(0, size, placement);
    twin->join(planes, count, layout, map, walk[3], expected[0],
               copy.to ? (side_copy){elements, expected[1]} : NO_COPY);
    simd->join(planes, count, layout, map, walk[4], out, copy);
    stream_fence();
    for (size_t i = 1; is_scaled && i < COUNT_OF(walks); i++)
        assert_memory_equal(walk[i], walk[0], sizeof walks[0]);
    check_output(0, out, size, placement);
    if (copy.to)
        check_output(1, copy.to, size, placement);
}

static void check_every_width(size_t count, unsigned placement) {
    for (unsigned width = 1; width <= MAX_PLANES; width *= 2)
        check_split_and_join(count, placement,
                             (plane_layout){width, width == 1 ? 0 : (unsigned)random_below(8)});
}

static void check_copy(size_t size, unsigned placement) {
    const uint8_t *in = fresh_input(0, size, (unsigned)random_below(PLACEMENTS));
    uint8_t *out = fresh_output(0, size, placement);
    twin->copy_past_cache(expected[0], in, size);
    simd->copy_past_cache(out, in, size);
    stream_fence();
    check_output(0, out, size, placement);
}

static void check_hash(size_t size, unsigned placement) {
    const hash_kernels *hash = hash_kernels_for(level);
    const uint8_t *in = fresh_input(0, size, placement);
    uint64_t seed = random_bits();
    assert_int_equal(hash->hash(in, size, seed), hansa_hash_kernels_scalar.hash(in, size, seed));
    size_t first = random_below(size + 1);
    hash_state state;
    hash->start(&state);
    hash->add(&state, in, first);
    hash->add(&state, in + first, size - first);
    assert_int_equal(hash->finish(&state), hansa_hash_kernels_scalar.hash(in, size, 0));
}

/* xxHash itself is the twin. */
static void hash_in_blocks(void **state) {
    (void)state;
    const hash_kernels *both[] = {&hansa_hash_kernels_scalar, hash_kernels_for(level)};
    for (size_t size = 0; size < 5000; size++) {
        const hash_kernels *kernels = both[size % 2];
        const uint8_t *in = fresh_input(0, size, (unsigned)random_below(PLACEMENTS));
        size_t whole = size_in_blocks(size, HASH_BLOCK_SIZE);
        size_t first = random_below(whole / HASH_BLOCK_SIZE + 1) * HASH_BLOCK_SIZE;
        block_hash hash;
        kernels->start_blocks(&hash);
        kernels->add_blocks(&hash, in, first);
        kernels->add_blocks(&hash, in + first, whole - first);
        assert_int_equal(kernels->finish_blocks(&hash, in + whole, size - whole), kernels->hash(in, size, 0));
    }
}

/* What a coder of the usual planes keeps beside its buffers. */
typedef struct usual_state {
    block_hash hash;
    offset_walk walk;
} usual_state;

static void start_alike(usual_state states[2], offset_walk walk) {
    for (size_t i = 0; i < 2; i++) {
        hansa_hash_kernels_scalar.start_blocks(&states[i].hash);
        states[i].walk = walk;
    }
}

static void assert_alike(const usual_state states[2]) {
    assert_memory_equal(&states[0].walk, &states[1].walk, sizeof states[0].walk);
    assert_memory_equal(states[0].hash.accumulators, states[1].hash.accumulators, STRIPE_SIZE);
    assert_int_equal(states[0].hash.size, states[1].hash.size);
}

static void check_encode_usual(size_t count, unsigned placement) {
    byte_map map;
    random_map(&map);
    for (size_t i = 0; i < sizeof map.table; i++)
        map.table[i / 256][i % 256] >>= random_below(8);
    hansa_byte_map_focus(&map, map.first, 1);
    offset_walk walk = random_walk(count);
    uint8_t *tops = fresh_input(1, count, 0);
    fill_for_map(&map, tops, count);
    uint8_t *in = guarded_place(inputs[2], 2 * count, placement);
    twin->join((const uint8_t *[]){fresh_input(0, count, 0), tops}, count, USUAL_LAYOUT, NULL,
               (offset_walk[]){walk}, in, NO_COPY);

    usual_state states[2];
    start_alike(states, walk);
    usual_encoder plain = {expected[0], expected[1], expected[2], &map, &states[0].walk, &states[0].hash, 0};
    twin->encode_usual(&plain, in, count);
    size_t escapes = (size_t)(plain.rest - expected[2]);
    uint8_t *raw = fresh_output(0, count, placement);
    uint8_t *packed = fresh_output(1, count / 4, placement);
    uint8_t *rest = guarded_place(outputs[2], escapes + REST_SLACK, placement);
    usual_encoder fast = {raw, packed, rest, &map, &states[1].walk, &states[1].hash, ROOM};
    simd->encode_usual(&fast, in, count);
    check_output(0, raw, count, placement);
    check_output(1, packed, count / 4, placement);
    assert_true(fast.raw == raw + count && fast.packed == packed + count / 4 && fast.rest == rest + escapes);
    assert_memory_equal(rest, expected[2], escapes);
    assert_alike(states);
}

static void check_decode_usual(size_t count, unsigned placement) {
    byte_map map;
    random_map(&map);
    hansa_byte_map_focus(&map, 0, 1);
    uint8_t *rest = fresh_input(2, count + REST_SLACK, placement);
    size_t odds = (size_t)1 << random_below(10);
    for (size_t i = 0; i < count; i++)
        rest[i] = (uint8_t)random_below(random_below(odds) ? 13 : 256);
    usual_state states[2];
    start_alike(states, random_walk(count));
    usual_decoder plain = {fresh_input(0, count, placement),
                           fresh_input(1, count / 4, placement),
                           rest,
                           &map,
                           &states[0].walk,
                           &states[0].hash};
    usual_decoder fast = {plain.raw, plain.packed, rest, &map, &states[1].walk, &states[1].hash};
    side_copy copy = random_below(2) ? NO_COPY
                                     : (side_copy){fresh_input(3, 2 * count, placement),
                                                   fresh_output(1, 2 * count, placement % 2)};
    uint8_t *out = fresh_output(0, 2 * count, placement);
    twin->decode_usual(&plain, count, expected[0], copy.to ? (side_copy){copy.from, expected[1]} : NO_COPY);
    simd->decode_usual(&fast, count, out, copy);
    stream_fence();
    check_output(0, out, 2 * count, placement);
    if (copy.to)
        check_output(1, copy.to, 2 * count, placement);
    assert_true(fast.raw == plain.raw && fast.packed == plain.packed && fast.rest == plain.rest);
    assert_alike(states);
}

static void usual_planes(void **state) {
    (void)state;
    for (unsigned i = 0; i < 5 * PLACEMENTS; i++) {
        size_t count = random_below(7) * HASH_BLOCK_SIZE / 2;
        check_encode_usual(count, i % PLACEMENTS);
        check_decode_usual(count, i % PLACEMENTS);
    }
}

static void check_levels(size_t count, unsigned placement) {
    const offset_loops *both[] = {&hansa_offset_loops_scalar, offset_loops_for(level)};
    size_t length = ROW_PIECE + count;
    const uint8_t *rows = fresh_input(0, 2 * length * SET_SIZE, placement);
    uint16_t levels[2][SET_SIZE];
    uint16_t *sums[] = {memset(expected[0], 1, 2 * length),
                        memset(fresh_output(0, 2 * length, 0), 1, 2 * length)};
    for (size_t i = 0; i < 2; i++) {
        both[i]->measure_rows(rows, length, levels[i], sums[i]);
        assert_int_equal(both[i]->row_level(rows + 2 * length, length / ROW_PIECE), levels[0][1]);
    }
    assert_memory_equal(levels[0], levels[1], sizeof levels[0]);
    check_output(0, (uint8_t *)sums[1], 2 * length, 0);
}

static void check_tier(tier step, size_t groups, unsigned placement) {
    size_t count = groups * GROUP_DIGITS;
    size_t size = groups * GROUP_LANES * step.bits;
    uint8_t *ranks = fresh_input(0, count, placement);
    size_t escape_odds = random_below(9);
    for (size_t i = 0; i < count; i++) {
        unsigned stop = step.last ? 1U << (step.bits + step.scale) : tier_stop(step);
        bool escapes = !step.last && random_below(8) < escape_odds;
        ranks[i] = (uint8_t)((escapes ? stop + random_below(256 - stop) : random_below(stop)) >>
                             step.scale << step.scale);
    }
    size_t escapes = twin->encode_tier(ranks, groups, step, expected[0], expected[1], NO_FETCH);
    uint8_t *packed = fresh_output(0, size, placement);
    uint8_t *rest = guarded_place(inputs[1], escapes + REST_SLACK, placement);
    assert_int_equal(simd->encode_tier(ranks, groups, step, packed, rest, (side_fetch){ranks, 8}), escapes);
    check_output(0, packed, size, placement);
    assert_memory_equal(rest, expected[1], escapes);

    uint8_t *out = fresh_output(2, count, placement);
    assert_int_equal(twin->decode_tier(packed, groups, step, rest, expected[2]), escapes);
    assert_int_equal(simd->decode_tier(packed, groups, step, rest, out), escapes);
    check_output(2, out, count, placement);
    assert_memory_equal(out, ranks, count);

    /* Digits that no encoder wrote must decode alike too. */
    random_fill(packed, size);
    rest = fresh_input(1, count + REST_SLACK, placement);
    escapes = twin->decode_tier(packed, groups, step, rest, expected[2]);
    assert_int_equal(simd->decode_tier(packed, groups, step, rest, out), escapes);
    check_output(2, out, count, placement);
}

static void tiers_of_every_shape(void **state) {
    (void)state;
    for (uint8_t bits = 1; bits <= 8; bits++) {
        for (uint8_t scale = 0; scale + bits <= 8; scale++) {
            for (unsigned placement = 0; placement < PLACEMENTS; placement++) {
                check_tier((tier){bits, scale, 0, true}, random_below(19), placement);
                for (uint8_t escape_bits = 0; escape_bits < bits && bits < 8; escape_bits++)
                    check_tier((tier){bits, scale, escape_bits, false}, random_below(19), placement);
            }
        }
    }
}

#define AT_EVERY_LENGTH(name, check)                                                                         \
    static void name(void **state) {                                                                         \
        (void)state;                                                                                         \
        at_every_length(check);                                                                              \
    }

AT_EVERY_LENGTH(translate, check_translate)
AT_EVERY_LENGTH(split_and_join, check_every_width)
AT_EVERY_LENGTH(copy_past_cache, check_copy)
AT_EVERY_LENGTH(hash, check_hash)
AT_EVERY_LENGTH(levels_of_rows, check_levels)

/* The argument names the ISA. */
int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(translate),       SEEDED_TEST(split_and_join),
                                       SEEDED_TEST(copy_past_cache), SEEDED_TEST(hash),
                                       SEEDED_TEST(hash_in_blocks),  SEEDED_TEST(usual_planes),
                                       SEEDED_TEST(levels_of_rows),  SEEDED_TEST(tiers_of_every_shape)};
    for (size_t i = 0; i <= MAX_PLANES; i++) {
        inputs[i] = guarded_create(ROOM);
        outputs[i] = guarded_create(ROOM);
    }
    while (argc == 2 && level < ISA_COUNT && strcmp(hansa_isa_name(level), argv[1]) != 0)
        level++;
    if (level == ISA_SCALAR || level == ISA_COUNT) {
        print_error("usage: test_kernels neon|avx2|avx512\n");
        return EXIT_FAILURE;
    }
    if (!hansa_isa_is_available(level))
        return EXIT_SKIPPED;
    simd = codec_kernels_for(level);
    return cmocka_run_group_tests_name(argv[1], tests, NULL, NULL) != 0;
}
