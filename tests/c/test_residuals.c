/* The kernels of residuals against their twins, and the codec on values that no training gives. */
#include "support.h"

#include "delta/residual.h"
#include "delta/residual_kernels.h"

enum { BITS_ROOM = 4 * RESIDUAL_PIECE + 16 };

typedef struct outcome {
    uint32_t predicted[RESIDUAL_PIECE], joined[RESIDUAL_PIECE];
    int16_t heights[RESIDUAL_PIECE];
    int32_t sums[RESIDUAL_PIECE];
    uint8_t symbols[RESIDUAL_PIECE], bits[BITS_ROOM];
    uint64_t totals[4];
} outcome;

typedef struct trial {
    const uint8_t *data, *base, *columns;
    size_t count;
    uint32_t factor, mask, row;
} trial;

static void run_kernels(const residual_loops *loops, trial it, outcome *got) {
    memset(got, 0, sizeof *got);
    loops->predict(it.base, it.count, it.factor, (uint8_t *)got->predicted);
    level_context context = {(const uint8_t *)got->predicted, it.mask, it.row, it.columns};
    level_sums sums = loops->measure(it.data, &context, it.count, got->heights);
    got->totals[0] = sums.levels;
    got->totals[1] = sums.heights;
    got->totals[2] =
        loops->add_deviations(got->heights, it.count, (int32_t)(sums.heights / it.count), got->sums);
    uint64_t position = it.row % 8;
    uint64_t end = got->totals[3] =
        loops->split(it.data, &context, it.count, got->symbols, got->bits, position);
    if (end > position)
        assert_false(loops->join(got->symbols, &context, it.count, got->bits, &position, end - 1,
                                 (uint8_t *)got->joined));
    assert_true(
        loops->join(got->symbols, &context, it.count, got->bits, &position, end, (uint8_t *)got->joined));
    assert_int_equal(position, end);
    assert_memory_equal(got->joined, it.data, 4 * it.count);
}

/* Residuals have every width, from none to all 32 bits. */
static void fill_near(uint8_t *data, const uint32_t *predicted, size_t count) {
    for (size_t i = 0; i < count; i++)
        store_le(data + 4 * i, predicted[i] + (uint32_t)((int64_t)random_bits() >> (31 + random_below(33))),
                 4);
}

static void each_isa_is_like_its_twin(void **state) {
    (void)state;
    static outcome expected;
    static outcome got;
    guarded rooms[] = {guarded_create(BITS_ROOM + PLACEMENTS), guarded_create(BITS_ROOM + PLACEMENTS),
                       guarded_create(BITS_ROOM)};
    for (size_t count = 1; count <= RESIDUAL_PIECE; count += count < 200 ? 1 : 103) {
        unsigned placement = (unsigned)(count % 2 ? 0 : random_below(PLACEMENTS));
        uint8_t *data = guarded_place(rooms[0], 4 * count, placement);
        uint8_t *base = guarded_place(rooms[1], 4 * count, placement);
        uint8_t *columns = guarded_place(rooms[2], count, placement);
        trial it = {data,
                    base,
                    columns,
                    count,
                    (uint32_t)(random_bits() >> 33),
                    random_below(2) ? UINT32_MAX : 0,
                    (uint32_t)random_below(128)};
        random_fill(base, 4 * count);
        random_fill(columns, count);
        residual_loops_for(ISA_SCALAR)->predict(base, count, it.factor, (uint8_t *)expected.predicted);
        fill_near(data, expected.predicted, count);
        run_kernels(residual_loops_for(ISA_SCALAR), it, &expected);
        for (isa_level level = ISA_SCALAR + 1; level < ISA_COUNT; level++) {
            if (!hansa_isa_is_available(level))
                continue;
            run_kernels(residual_loops_for(level), it, &got);
            assert_memory_equal(&got, &expected, sizeof got);
        }
    }
    for (size_t i = 0; i < COUNT_OF(rooms); i++)
        guarded_destroy(rooms[i]);
}

static void any_grid_and_any_bits_come_back(void **state) {
    (void)state;
    enum { MOST = 9000 };
    static uint32_t base[MOST];
    static uint32_t data[MOST];
    static uint32_t out[MOST];
    codec_workspace space = {0};
    delta_workspace work = {0};
    buffer payload = {0};
    size_t coded = 0;
    hansa_workspace_choose_kernels(&space);
    for (int round = 0; round < 300; round++) {
        size_t count = 1 + random_below(MOST);
        row_grid grid = {1 + random_below(round % 2 ? 100 : 3000), 0};
        grid.first_column = random_below(grid.length);
        random_fill((uint8_t *)base, sizeof base);
        for (size_t i = 0; i < count; i++) {
            size_t kind = (i + grid.first_column) / grid.length % 5;
            uint32_t step = (uint32_t)((int64_t)random_bits() >>
                                       (kind == 1 ? 31 : 40 + (i + grid.first_column) % grid.length % 20));
            data[i] = base[i] + (kind ? step - (round % 3 ? 0 : 1 << 23) : 0);
        }
        payload.size = 0;
        assert_ok(
            hansa_residual_encode(&space, &work, (uint8_t *)data, (uint8_t *)base, count, grid, &payload));
        if (!payload.size)
            continue;
        coded++;
        bytes exact = copy_of(payload.data, payload.size);
        coded_chunk chunk = {CODEC_RESIDUAL, 4 * count, 0, exact.data, exact.size, exact.size};
        assert_ok(hansa_residual_decode(&space, &work, &chunk, (uint8_t *)base, (uint8_t *)out, &chunk.hash));
        assert_memory_equal(out, data, 4 * count);
        assert_true(chunk.hash == hash_bytes(data, 4 * count, 0));
        free(exact.data);
    }
    assert_true(coded > 200);
    hansa_buffer_free(&payload);
    delta_workspace_free(&work);
    hansa_workspace_free(&space);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(each_isa_is_like_its_twin),
                                       SEEDED_TEST(any_grid_and_any_bits_come_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
