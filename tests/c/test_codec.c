/* One chunk at a time: what comes back, how small it is, and what damage does. */
#include "support.h"

#include "archive/container.h"
#include "codec/sample.h"
#include "codec/scales.h"

static codec_workspace best;
static codec_workspace plain = {.kernels = &hansa_codec_kernels_scalar, .hash = &hansa_hash_kernels_scalar};
static guarded input;
static guarded room;
static guarded output;
static uint8_t data[CHUNK_SIZE];

static const hansa_dtype types[] = {HANSA_BFLOAT16,   HANSA_FLOAT16,  HANSA_FLOAT32, HANSA_FLOAT64,
                                    HANSA_INT8,       HANSA_INT16,    HANSA_INT32,   HANSA_INT64,
                                    HANSA_COMPLEX128, HANSA_UNDEFINED};

/* Codes `data` with the scalar and the best kernels, which must agree, and decodes it in every way.
 * The payload that is returned ends at a guard page. */
static coded_chunk round_trip_in(row_grid grid, size_t size, hansa_dtype dtype) {
    static uint8_t plain_room[CHUNK_SIZE + PAYLOAD_SLACK];
    const uint8_t *in = memcpy(guarded_place(input, size, 0), data, size);
    coded_chunk chunk;
    coded_chunk twin;
    assert_ok(hansa_chunk_encode(&best, in, size, dtype, grid, guarded_place(room, size + PAYLOAD_SLACK, 0),
                                 &chunk));
    assert_ok(hansa_chunk_encode(&plain, data, size, dtype, grid, plain_room, &twin));
    assert_true(chunk.payload_size <= size);
    assert_true(chunk.codec == twin.codec && chunk.hash == twin.hash && chunk.tail_size == twin.tail_size);
    assert_int_equal(chunk.payload_size, twin.payload_size);
    assert_true(memcmp(chunk.payload, twin.payload, chunk.payload_size) == 0);

    chunk.payload = memmove(guarded_place(room, chunk.payload_size, 0), chunk.payload, chunk.payload_size);
    for (unsigned way = 0; way < 4; way++) {
        uint8_t *out = guarded_place(output, size, (unsigned)random_below(way % 2 ? PLACEMENTS : 2));
        memset(out, 0x5A, size);
        assert_ok(hansa_chunk_decode(way ? &best : &plain, &chunk, out, way != 1));
        assert_true(memcmp(out, data, size) == 0);
    }
    return chunk;
}

static coded_chunk round_trip(size_t size, hansa_dtype dtype) {
    return round_trip_in((row_grid){0}, size, dtype);
}

static void assert_share_below(hansa_dtype dtype, double limit) {
    double share = (double)round_trip(CHUNK_SIZE, dtype).payload_size / CHUNK_SIZE;
    if (share >= limit)
        fail_msg("%s kept %.4f of its size, and the limit is %.4f", hansa_dtype_name(dtype), share, limit);
}

static void weights_shrink_to_near_their_entropy(void **state) {
    (void)state;
    static const struct {
        hansa_dtype dtype;
        double limit;
    } cases[] = {{HANSA_BFLOAT16, 0.662},
                 {HANSA_FLOAT16, 0.85},
                 {HANSA_FLOAT32, 0.831},
                 {HANSA_FLOAT64, 0.88},
                 {HANSA_INT8, 0.825}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fill_weights(data, CHUNK_SIZE, cases[i].dtype);
        assert_share_below(cases[i].dtype, cases[i].limit);
    }
}

static void unused_low_bits_cost_nothing(void **state) {
    (void)state;
    fill_weights(data, CHUNK_SIZE, HANSA_FLOAT32);
    for (size_t at = 0; at < CHUNK_SIZE; at += 4)
        data[at] = data[at + 1] = 0;
    assert_share_below(HANSA_FLOAT32, 0.333);
    fill_weights(data, CHUNK_SIZE, HANSA_FLOAT16);
    for (size_t at = 0; at < CHUNK_SIZE; at += 2)
        data[at] &= 0xF8;
    assert_share_below(HANSA_FLOAT16, 0.665);
}

static void each_kind_of_data_gets_its_codec(void **state) {
    (void)state;
    random_fill(data, CHUNK_SIZE);
    assert_int_equal(round_trip(CHUNK_SIZE, HANSA_FLOAT32).codec, CODEC_STORED);
    assert_int_equal(round_trip(CHUNK_SIZE, HANSA_UNDEFINED).codec, CODEC_STORED);

    for (size_t at = 4; at < CHUNK_SIZE; at++)
        data[at] = data[at - 4];
    coded_chunk constant = round_trip(CHUNK_SIZE, HANSA_FLOAT32);
    assert_true(constant.codec == CODEC_CONSTANT && constant.payload_size == 4);

    for (size_t i = 0; i < CHUNK_SIZE / 4; i++)
        store_le(data + 4 * i, i % 256 <= i / 256 ? 0x3F800000 : 0, 4);
    assert_share_below(HANSA_FLOAT32, 0.005);

    for (size_t i = 0; i < CHUNK_SIZE / 8; i++)
        store_le(data + 8 * i, i, 8);
    assert_share_below(HANSA_INT64, 0.005);

    fill_weights(data, CHUNK_SIZE / 4, HANSA_BFLOAT16);
    for (size_t at = CHUNK_SIZE / 4; at < CHUNK_SIZE; at++)
        data[at] = data[at - CHUNK_SIZE / 4];
    assert_share_below(HANSA_BFLOAT16, 0.21);
}

static void every_pattern_survives_among_weights(void **state) {
    (void)state;
    for (size_t first = 0; first < 65536; first += 4096) {
        for (size_t i = 0; i < 2; i++) {
            fill_weights(data, CHUNK_SIZE, types[i]);
            for (size_t j = 0; j < 4096; j++)
                store_le(data + j * 64 + 2 * random_below(32), first + j, 2);
            uint8_t codec = round_trip(CHUNK_SIZE, types[i]).codec;
            assert_true(codec == CODEC_PLANES || codec == CODEC_SCALED);
        }
    }
}

static uint8_t random_byte_of_kind(size_t kind, size_t spread) {
    uint64_t bits = random_bits();
    switch (kind) {
    case 0:
        return 0;
    case 1:
        return (uint8_t)(bits % spread);
    case 2:
        return (uint8_t)(__builtin_ctzll(bits | 1ULL << 60) * (int)(spread % 7 + 1));
    case 3:
        return (uint8_t)(bits % (16 * spread) ? 0 : bits >> 32);
    case 4:
        return (uint8_t)((bits & 255) * (bits >> 8 & 255) * spread >> 16);
    default:
        return (uint8_t)bits;
    }
}

/* Each byte of an element has a distribution of its own, and a few stretches have others, which a sample
 * misses. */
static size_t fill_oddly(size_t longest) {
    size_t size = 1 + random_below(random_below(3) ? longest : min_u64(longest, 3000));
    if (random_below(8))
        size = min_u64(round_up(size, 16), longest);
    size_t width = (size_t)1 << random_below(4);
    for (size_t stretch = 0, stretches = 1 + random_below(4); stretch < stretches; stretch++) {
        size_t start = stretch ? random_below(size) : 0;
        size_t end = stretch ? min_u64(size, start + ((size_t)1 << random_below(15))) : size;
        for (size_t plane = 0; plane < width; plane++) {
            size_t kind = random_below(6);
            size_t spread = 1 + random_below(256);
            size_t offset = random_below(256);
            for (size_t at = start + plane; at < end; at += width)
                data[at] = (uint8_t)(offset + random_byte_of_kind(kind, spread));
        }
    }
    return size;
}

static void odd_data_of_any_size_survives(void **state) {
    (void)state;
    for (size_t size = 1; size <= 1100; size++) {
        fill_weights(data, size, types[size % 5]);
        round_trip(size, types[size % 5]);
    }
    for (int i = 0; i < 700; i++)
        round_trip(fill_oddly(CHUNK_SIZE), types[random_below(COUNT_OF(types))]);
}

/* The sampled bytes look like weights or are all alike, and everything else is noise. */
static void a_misleading_sample_costs_only_size(void **state) {
    (void)state;
    static uint32_t offsets[CHUNK_SIZE / 4];
    static uint32_t sampled[MAX_SAMPLE_SIZE / 4];
    for (uint32_t i = 0; i < COUNT_OF(offsets); i++)
        offsets[i] = 4 * i;
    for (size_t i = 0; i < 10; i++) {
        static uint8_t decoy[MAX_SAMPLE_SIZE];
        memset(decoy, 0, sizeof decoy);
        if (i < 5)
            fill_weights(decoy, sizeof decoy, types[i]);
        size_t sample_size = sample_size_for(CHUNK_SIZE, (size_t)hansa_dtype_bits(types[i % 5]) / 8);
        hansa_sample_take((uint8_t *)offsets, CHUNK_SIZE, sample_size, (uint8_t *)sampled,
                          (uint32_t[SAMPLE_RUNS]){0});
        random_fill(data, CHUNK_SIZE);
        for (size_t j = 0; j < sample_size / 4; j++)
            memcpy(data + sampled[j], decoy + 4 * j, 4);
        round_trip(CHUNK_SIZE, types[i % 5]);
    }
}

static row_grid any_grid(void) {
    size_t length =
        random_below(2) ? 64 * (2 + random_below(40)) : 1 + random_below((size_t)2 << random_below(21));
    return (row_grid){length, random_below(2) ? random_below(length) : 0};
}

static void scales_take_out_what_rows_and_columns_add(void **state) {
    (void)state;
    /* Without scales these take 67.7%, and one bell curve takes 66.1%. */
    static const row_grid grids[] = {{128, 0}, {576, 320}, {768, 0}, {1001, 77}};
    for (size_t i = 0; i < COUNT_OF(grids); i++) {
        fill_scaled_matrix(data, CHUNK_SIZE / 2, grids[i].length, grids[i].first_column);
        coded_chunk chunk = round_trip_in(grids[i], CHUNK_SIZE, HANSA_BFLOAT16);
        assert_int_equal(chunk.codec, CODEC_SCALED);
        assert_in_range(chunk.payload_size, CHUNK_SIZE * 655 / 1000, CHUNK_SIZE * 665 / 1000);
    }
}

static void scales_are_left_out_where_they_would_cost(void **state) {
    (void)state;
    row_grid grid = {512, 0};
    fill_weights(data, CHUNK_SIZE, HANSA_BFLOAT16);
    assert_int_equal(round_trip_in(grid, CHUNK_SIZE, HANSA_BFLOAT16).codec, CODEC_PLANES);

    /* Weights that were once float8, and pruned ones. */
    for (int kind = 0; kind < 2; kind++) {
        fill_scaled_matrix(data, CHUNK_SIZE / 2, grid.length, 0);
        for (size_t at = 0; at < CHUNK_SIZE; at += 2)
            store_le(data + at, load_le(data + at, 2) & (kind ? -random_below(2) : 0xFFF0), 2);
        coded_chunk chunk = round_trip_in(grid, CHUNK_SIZE, HANSA_BFLOAT16);
        assert_true(chunk.codec != CODEC_SCALED && chunk.payload_size < CHUNK_SIZE / 2);
    }
}

/* Rows, columns and single values of any bits, among weights. */
static size_t fill_odd_matrix(row_grid grid, size_t longest) {
    size_t count =
        random_below(3) ? longest / 2 - random_below(longest / 4) : FEWEST_SCALED + random_below(100);
    fill_scaled_matrix(data, count, grid.length, grid.first_column);
    for (size_t left = random_below(6); left; left--) {
        size_t stride = (size_t[]){1, grid.length, 1 + random_below(5000)}[random_below(3)];
        uint64_t kept = random_below(2) ? 0x807F : 0;
        uint64_t set = (uint64_t[]){0, 0x7F80, random_bits()}[random_below(3)];
        for (size_t i = random_below(count), n = 0; i < count && n < count / 100; i += stride, n++)
            store_le(data + 2 * i, (load_le(data + 2 * i, 2) & kept) | set, 2);
    }
    return 2 * count;
}

static void matrices_of_any_shape_survive(void **state) {
    (void)state;
    size_t scaled = 0;
    for (int i = 0; i < 150; i++) {
        row_grid grid = any_grid();
        scaled +=
            round_trip_in(grid, fill_odd_matrix(grid, i % 4 ? 40000 : CHUNK_SIZE), HANSA_BFLOAT16).codec ==
            CODEC_SCALED;
    }
    assert_true(scaled > 50);

    /* Noise whose rows differ only in their largest values: it gets scales, and then does not shrink. */
    random_fill(data, CHUNK_SIZE);
    for (size_t at = 1; at < CHUNK_SIZE; at += 2)
        data[at] = at / 1024 % 2 && (data[at] & 0x7F) > 0x77 ? data[at] ^ 8 : data[at];
    assert_int_equal(round_trip_in((row_grid){512, 0}, CHUNK_SIZE, HANSA_BFLOAT16).codec, CODEC_STORED);
}

/* This is past the record's check, so the decoder alone must keep to its buffers. */
static void damage(coded_chunk chunk) {
    uint8_t *out = guarded_place(output, chunk.size, 0);
    for (int j = 0; j < 60; j++) {
        bool in_tail = chunk.tail_size && (j % 2 || chunk.tail_size == chunk.payload_size);
        size_t body_size = chunk.payload_size - chunk.tail_size;
        uint8_t *victim = (uint8_t *)chunk.payload +
                          (in_tail ? body_size + random_below(chunk.tail_size) : random_below(body_size));
        uint8_t original = *victim;
        *victim ^= (uint8_t)(j % 3 ? 1U << random_below(8) : 1 + random_below(255));
        hansa_status status = hansa_chunk_decode(j % 5 ? &best : &plain, &chunk, out, j % 7 == 0);
        if (status != HANSA_ERROR_CORRUPT)
            assert_true(in_tail && status == HANSA_OK && memcmp(out, data, chunk.size) == 0);
        *victim = original;
    }
}

static void damage_is_caught_within_bounds(void **state) {
    (void)state;
    for (int i = 0; i < 400; i++)
        damage(round_trip(fill_oddly(20000), types[random_below(COUNT_OF(types))]));
    for (int i = 0; i < 100; i++) {
        row_grid grid = any_grid();
        damage(round_trip_in(grid, fill_odd_matrix(grid, 33000), HANSA_BFLOAT16));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SEEDED_TEST(weights_shrink_to_near_their_entropy),
        SEEDED_TEST(unused_low_bits_cost_nothing),
        SEEDED_TEST(each_kind_of_data_gets_its_codec),
        SEEDED_TEST(every_pattern_survives_among_weights),
        SEEDED_TEST(odd_data_of_any_size_survives),
        SEEDED_TEST(a_misleading_sample_costs_only_size),
        SEEDED_TEST(scales_take_out_what_rows_and_columns_add),
        SEEDED_TEST(scales_are_left_out_where_they_would_cost),
        SEEDED_TEST(matrices_of_any_shape_survive),
        SEEDED_TEST(damage_is_caught_within_bounds),
    };
    input = guarded_create(CHUNK_SIZE);
    room = guarded_create(CHUNK_SIZE + PAYLOAD_SLACK);
    output = guarded_create(CHUNK_SIZE);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    hansa_workspace_free(&best);
    hansa_workspace_free(&plain);
    return failures != 0;
}
