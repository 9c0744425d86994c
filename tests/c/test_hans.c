/* HANS beside guard pages: each SIMD kernel against its twin, and the decoder on damaged buffers. */
#include "support.h"

#include "hans/kernels.h"
#include "simd/fence.h"

enum { VALUES_ROOM = 4 * TILE_VALUES };

static const hans_kernels *twin = &hansa_hans_kernels_scalar;
static const hans_kernels *simd;
static guarded places[4];
static uint8_t expected[2][VALUES_ROOM];

/* Fills the whole area, so that an overrun shows in check_output(). */
static uint8_t *output_place(size_t which, size_t size, unsigned placement) {
    memset(places[which].start, 0xA5, (size_t)(places[which].end - places[which].start));
    return guarded_place(places[which], size, placement);
}

static void check_output(size_t which, uint8_t *place, const uint8_t *wanted, size_t size) {
    assert_true(memcmp(place, wanted, size) == 0);
    const uint8_t *start = places[which].start;
    static uint8_t whole[VALUES_ROOM + 65536];
    size_t whole_size = (size_t)(places[which].end - start);
    memset(whole, 0xA5, whole_size);
    memcpy(whole + (place - start), wanted, size);
    assert_true(memcmp(whole, start, whole_size) == 0);
}

static void check_split_and_join(size_t rows, unsigned placement, value_form form) {
    size_t count = rows * ROW_VALUES;
    size_t mantissa_size = count * (form.width - 1);
    uint8_t *values = guarded_place(places[0], count * form.width, placement);
    random_fill(values, count * form.width);
    for (int as_keys = 1; as_keys >= 0; as_keys--) {
        uint8_t *mantissa = output_place(1, mantissa_size, placement);
        uint8_t *tops = output_place(2, count, placement);
        simd->split(values, rows, form, NULL, as_keys, tops, (row_fetch){values, 1});
        twin->split(values, rows, form, NULL, as_keys, expected[1], NO_ROW_FETCH);
        check_output(2, tops, expected[1], count);
        tops = output_place(2, count, placement);
        twin->split(values, rows, form, expected[0], as_keys, expected[1], NO_ROW_FETCH);
        simd->split(values, rows, form, mantissa, as_keys, tops, (row_fetch){values, 1});
        stream_fence();
        check_output(1, mantissa, expected[0], mantissa_size);
        check_output(2, tops, expected[1], count);
        for (int side = 0; side < 2 && !as_keys; side++) {
            uint8_t *joined = output_place(3, count * form.width, placement);
            (side ? simd : twin)->join(mantissa, tops, rows, form, joined, (row_fetch){values, 1});
            stream_fence();
            check_output(3, joined, values, count * form.width);
        }
    }
}

static void check_count(size_t rows, unsigned placement) {
    uint8_t common = (uint8_t)random_bits();
    size_t far = random_below(4);
    uint8_t *keys = guarded_place(places[0], rows * ROW_VALUES, placement);
    size_t spread = (size_t)1 << random_below(9);
    for (size_t i = 0; i < rows * ROW_VALUES; i++)
        keys[i] = (uint8_t)(common + random_below(spread) + (random_below(4) < far ? 100 : 0));
    uint32_t counts[2][256] = {{7}, {7}};
    twin->count(common, keys, rows, counts[0], NO_ROW_FETCH);
    simd->count(common, keys, rows, counts[1], (row_fetch){keys, 2});
    assert_memory_equal(counts[0], counts[1], sizeof counts[0]);
}

/* Ranks of every width, from a random table. Its sections hold any share of the keys. */
static void make_ranked_values(uint8_t *values, size_t rows, size_t width, byte_map *map, rank_maps *maps) {
    uint8_t top_bytes[256];
    uint8_t first = (uint8_t)random_bits();
    uint8_t shuffle = (uint8_t)random_below(16);
    for (unsigned byte = 0; byte < 256; byte++) {
        uint8_t rank = (uint8_t)(key_of(byte) - first) ^ shuffle;
        map->table[0][key_of(byte)] = map->table[1][key_of(byte)] = rank;
        top_bytes[rank] = (uint8_t)byte;
    }
    hansa_byte_map_focus(map, first,
                         random_below(2) ? USUAL_SECTIONS : 1 + (unsigned)random_below(MAX_SECTIONS));
    hansa_hans_map_ranks(maps, top_bytes);
    random_fill(values, rows * ROW_VALUES * width);
    for (uint8_t *top = values + width - 1; rows; rows--) {
        size_t mask = ((size_t)1 << random_below(9)) - 1;
        size_t only = random_below(2 * (size_t)ROW_VALUES);
        for (size_t i = 0; i < ROW_VALUES; i++, top += width)
            *top = top_bytes[only == i || only >= ROW_VALUES ? *top & mask : 0];
    }
}

static void check_packing(size_t rows, unsigned placement, value_form form) {
    size_t count = rows * ROW_VALUES;
    size_t mantissa_size = count * (form.width - 1);
    byte_map map;
    rank_maps maps;
    uint8_t *values = guarded_place(places[0], count * form.width, placement);
    make_ranked_values(values, rows, form.width, &map, &maps);
    tile_shape tile = {.rows = rows, .full_lines = rows ? random_bits() >> (64 - rows) : 0};
    uint8_t *mantissa = output_place(1, mantissa_size, placement);
    uint8_t *ranks = output_place(2, count, placement);
    uint8_t *widths = output_place(3, rows, placement);
    row_fetch fetch = {values, random_below(4)};
    twin->rank(values, rows, form, expected[0], &map, expected[1], tile.widths, NO_ROW_FETCH);
    simd->rank(values, rows, form, mantissa, &map, ranks, widths, fetch);
    stream_fence();
    check_output(1, mantissa, expected[0], mantissa_size);
    check_output(2, ranks, expected[1], count);
    check_output(3, widths, tile.widths, rows);

    static line_states states[2];
    size_t size = LINE_SIZE * (size_t)__builtin_popcountll(tile.full_lines);
    random_fill((uint8_t *)&states[0], sizeof states[0]);
    states[1] = states[0];
    uint8_t *stream = output_place(3, size, placement);
    twin->pack(ranks, &tile, &states[0], expected[0], NO_ROW_FETCH);
    simd->pack(ranks, &tile, &states[1], stream, fetch);
    check_output(3, stream, expected[0], size);
    assert_true(memcmp(&states[0], &states[1], sizeof states[0]) == 0);

    uint8_t *restored = output_place(2, count * form.width, placement);
    twin->unpack(stream, &tile, &states[0], &maps, (tile_values){mantissa, expected[1], form});
    simd->unpack(stream, &tile, &states[1], &maps, (tile_values){mantissa, restored, form});
    stream_fence();
    check_output(2, restored, values, count * form.width);
    assert_true(memcmp(expected[1], values, count * form.width) == 0 &&
                memcmp(&states[0], &states[1], sizeof states[0]) == 0);
}

static void kernels_match_their_twins(void **state) {
    (void)state;
    for (isa_level level = ISA_SCALAR + 1; level < ISA_COUNT; level++) {
        if (!hansa_isa_is_available(level))
            continue;
        simd = hans_kernels_for(level);
        for (size_t rows = 0; rows <= TILE_ROWS; rows++) {
            for (unsigned placement = 0; placement < PLACEMENTS; placement++) {
                bool avoids_streams = rows % 4 == 3;
                check_split_and_join(rows, placement, (value_form){2, rows % 2, avoids_streams});
                check_split_and_join(rows, placement, (value_form){4, rows % 2, avoids_streams});
                check_count(rows, placement);
                check_packing(rows, placement,
                              (value_form){2U << random_below(2), random_below(2), avoids_streams});
            }
        }
    }
    if (!simd)
        skip();
}

/* Each operand ends at a guard page, or starts at one. */
static hansa_tensor guarded_tensor(guarded memory, hansa_dtype dtype, size_t size, unsigned placement,
                                   int64_t *length) {
    *length = (int64_t)size / (hansa_dtype_bits(dtype) / 8);
    return (hansa_tensor){sizeof(hansa_tensor),
                          guarded_place(memory, size, placement),
                          size,
                          0,
                          dtype,
                          1,
                          length,
                          NULL,
                          HANSA_DEVICE_CPU,
                          0};
}

static void damage_one_round_trip(const guarded memory[6], unsigned placement, int *refusals) {
    hansa_dtype dtype = random_below(2) ? HANSA_BFLOAT16 : HANSA_FLOAT32;
    hansa_hans_options options = {
        sizeof options, 1 + (int32_t)random_below(3), true, random_below(3) == 0, {0}, 0};
    size_t count = ROW_VALUES * (512 + random_below(1200));
    size_t sizes[6] = {count * (dtype == HANSA_FLOAT32 ? 4 : 2), 1024};
    sizes[5] = sizes[0];
    assert_ok(hansa_hans_sizes((int64_t)count, dtype, random_below(count), &options, &sizes[2], &sizes[3],
                               &sizes[4]));
    int64_t lengths[6];
    hansa_tensor t[6];
    for (size_t i = 0; i < 6; i++)
        t[i] = guarded_tensor(memory[i], i == 1 ? HANSA_INT32 : dtype, sizes[i], placement, &lengths[i]);
    fill_weights(t[0].data, sizes[0], dtype);
    assert_ok(hansa_hans_encode(NULL, &t[0], &t[1], &t[2], &t[3], &t[4], &options));
    assert_ok(hansa_hans_decode(NULL, &t[2], &t[3], &t[4], &t[1], &t[5], &options));
    assert_true(memcmp(t[0].data, t[5].data, sizes[0]) == 0);

    uint8_t *fixed = t[3].data;
    size_t first_end = 512 + load_le(fixed + 32, 4);
    for (int i = 0; i < 150; i++) {
        /* Anywhere, in the header, or in the first core's last widths and held counts. */
        size_t at = i % 4 == 0   ? random_below(sizes[3])
                    : i % 4 == 1 ? random_below(280)
                                 : first_end - 1 - random_below(128) - (i % 4 == 2 ? 8448 : 0);
        uint8_t original = fixed[at];
        fixed[at] = (uint8_t)(random_below(2) ? random_bits() : random_below(9));
        hansa_status status = hansa_hans_decode(NULL, &t[2], &t[3], &t[4], &t[1], &t[5], &options);
        assert_true(status == HANSA_OK || status == HANSA_ERROR_CORRUPT ||
                    status == HANSA_ERROR_WRONG_FORMAT);
        if (at < 512 && fixed[at] != original)
            assert_int_not_equal(status, HANSA_OK);
        *refusals += status != HANSA_OK;
        fixed[at] = original;
    }
}

static void damage_never_leaves_the_buffers(void **state) {
    (void)state;
    guarded memory[6];
    int refusals = 0;
    for (size_t i = 0; i < 6; i++)
        memory[i] = guarded_create(1 << 19);
    for (unsigned i = 0; i < 40; i++)
        damage_one_round_trip(memory, i % 2, &refusals);
    assert_true(refusals > 40 * 150 / 2);
    for (size_t i = 0; i < 6; i++)
        guarded_destroy(memory[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(kernels_match_their_twins),
                                       SEEDED_TEST(damage_never_leaves_the_buffers)};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        places[i] = guarded_create(VALUES_ROOM);
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
