/* The ladder's kernels against their twins, and the codec on values that no training gives. */
#include "support.h"

#include "scale_model/fit.h"
#include "scale_model/model.h"

#define FOR_EACH_ISA(level)                                                                                  \
    for (isa_level level = ISA_SCALAR; (level) < ISA_COUNT; (level)++)                                       \
        if (hansa_isa_is_available(level))

/* From even to as lopsided as the encoder makes them. */
static rung random_rung(void) {
    rung table = {0};
    for (size_t symbol = 0; symbol < RUNG_SYMBOLS; symbol++)
        table.levels[symbol] = (uint8_t)(symbol < RUNG_ESCAPE ? 100 + symbol : ESCAPED_LEVEL);
    for (size_t quarter = 0; quarter < QUARTERS; quarter++) {
        uint8_t frequencies[RUNG_SYMBOLS] = {[0] = 1, [RUNG_ESCAPE] = 1};
        size_t most = (size_t)1 << random_below(12);
        for (size_t left = RUNG_TOTAL - 2; left;) {
            uint8_t *own = &frequencies[random_below(RUNG_SYMBOLS)];
            size_t more = min_u64(min_u64(1 + random_below(most), left), LARGEST_FREQUENCY - *own);
            *own = (uint8_t)(*own + more);
            left -= more;
        }
        assert_true(hansa_rung_set_table(&table, quarter, frequencies));
    }
    return table;
}

/* States of every length, and often all ones or a power of two, where divisions are closest. */
static void randomise_states(ladder_states *states) {
    for (size_t lane = 0; lane < LADDER_LANES; lane++) {
        uint32_t bits =
            (uint32_t[]){0, UINT32_MAX, (uint32_t)random_bits(), (uint32_t)random_bits()}[random_below(4)];
        uint32_t state = (bits | 1U << 31) >> random_below(16);
        states->low[lane] = (uint16_t)state;
        states->high[lane] = (uint16_t)(state >> 16);
    }
}

typedef struct coded_block {
    ladder_states states;
    size_t word_bytes, escape_count;
    uint8_t words[2 * LADDER_BLOCK + LADDER_SLACK], escapes[LADDER_BLOCK + LADDER_SLACK];
} coded_block;

static void encode_block(const ladder_kernels *kernels, const rung *table, const uint8_t *odds,
                         const ladder_block *block, size_t count, coded_block *coded) {
    static ladder_shares shares;
    static uint8_t room[LADDER_SLACK + 2 * LADDER_BLOCK];
    kernels->share_signs(odds, block, count, &shares);
    uint8_t *words = kernels->encode(shares.starts, shares.frequencies, count, &coded->states,
                                     room + sizeof room, &(side_work){0});
    coded->escape_count =
        kernels->share_levels(table, block->levels, table->levels[0], block->levels, block->scales, count,
                              shares.starts, shares.frequencies, coded->escapes);
    memset(coded->escapes + coded->escape_count, 0, LADDER_SLACK);
    words = kernels->encode(shares.starts, shares.frequencies, count, &coded->states, words, &(side_work){0});
    coded->word_bytes = (size_t)(room + sizeof room - words);
    memcpy(coded->words, words, coded->word_bytes);
}

static void each_isa_codes_like_its_twin(void **state) {
    (void)state;
    static ladder_block block;
    static ladder_block decoded;
    static coded_block expected;
    static coded_block got;
    guarded rooms[] = {guarded_create(sizeof got.words), guarded_create(sizeof got.escapes)};
    for (size_t round = 0; round < 150; round++) {
        size_t count = LADDER_STEP * (1 + random_below(round % 10 ? 3 : LADDER_BLOCK / LADDER_STEP));
        rung table = random_rung();
        uint8_t odds[SIGN_GRADES];
        for (size_t grade = 0; grade < SIGN_GRADES; grade++)
            odds[grade] = (uint8_t)clamp((int32_t)random_below(400) - 72, RUNG_TOTAL - LARGEST_FREQUENCY,
                                         LARGEST_FREQUENCY);
        random_fill((uint8_t *)&block, sizeof block);
        for (size_t i = 0; i < count; i++) {
            size_t symbol = random_below(RUNG_SYMBOLS);
            bool has_share =
                symbol < RUNG_ESCAPE && table.frequencies[rung_place(symbol, block.scales[i] % QUARTERS)];
            block.levels[i] =
                (uint8_t)(has_share ? table.levels[symbol] : random_below(100) + 155 * random_below(2));
            block.signs[i] &= 128;
        }
        ladder_states initial;
        randomise_states(&initial);
        expected = (coded_block){.states = initial};
        encode_block(ladder_kernels_for(ISA_SCALAR), &table, odds, &block, count, &expected);
        FOR_EACH_ISA(level) {
            got = (coded_block){.states = initial};
            encode_block(ladder_kernels_for(level), &table, odds, &block, count, &got);
            assert_true(memcmp(&got.states, &expected.states, sizeof got.states) == 0 &&
                        got.word_bytes == expected.word_bytes && got.escape_count == expected.escape_count);
            assert_true(memcmp(got.words, expected.words, sizeof got.words) == 0);

            size_t sizes[] = {got.word_bytes + LADDER_SLACK, got.escape_count + LADDER_SLACK};
            const uint8_t *words = memcpy(guarded_place(rooms[0], sizes[0], 0), got.words, sizes[0]);
            const uint8_t *escapes = memcpy(guarded_place(rooms[1], sizes[1], 0), got.escapes, sizes[1]);
            ladder_reader reader = {got.states, words, escapes};
            decoded = block;
            memset(decoded.levels, 0, count);
            memset(decoded.signs, 1, count);
            ladder_kernels_for(level)->decode_levels(&reader, &table, block.scales, count, decoded.levels,
                                                     &(side_work){0});
            ladder_kernels_for(level)->decode_signs(&reader, odds, count, &decoded);
            assert_true(memcmp(&decoded, &block, sizeof block) == 0 &&
                        memcmp(&reader.states, &initial, sizeof initial) == 0);
            assert_true(reader.words == words + got.word_bytes &&
                        reader.escapes == escapes + got.escape_count);
        }
    }
    guarded_destroy(rooms[0]);
    guarded_destroy(rooms[1]);
}

/* The vector kernels divide in float32. Each pair of frequencies meets states next to a multiple of its
 * product. */
static void every_division_is_exact(void **state) {
    (void)state;
    const uint8_t starts[LADDER_STEP] = {0};
    for (uint32_t round = 0; round < 4 * LARGEST_FREQUENCY * 2; round++) {
        uint8_t frequencies[LADDER_STEP];
        ladder_states initial;
        for (size_t lane = 0; lane < LADDER_LANES; lane++) {
            uint32_t first = frequencies[2 * lane] = (uint8_t)(1 + round / 8);
            uint32_t second = frequencies[2 * lane + 1] =
                (uint8_t)min_u64(1 + lane + (round % 2 ? LADDER_LANES : 0), LARGEST_FREQUENCY);
            uint32_t below =
                (uint32_t[]){1, first * second, 1 + (uint32_t)random_below(1500), first + 1}[round / 2 % 4];
            uint32_t value = (65536 - (uint32_t)random_below(lane % 3 ? 2 : 40000)) * first * second - below;
            initial.low[lane] = (uint16_t)(value >> 16 ? value : 0);
            initial.high[lane] = (uint16_t)(value >> 16 ? value >> 16 : value);
        }
        ladder_states results[ISA_COUNT];
        FOR_EACH_ISA(level) {
            uint8_t room[LADDER_SLACK + LADDER_STEP];
            results[level] = initial;
            ladder_kernels_for(level)->encode(starts, frequencies, LADDER_STEP, &results[level],
                                              room + sizeof room, &(side_work){0});
            assert_true(memcmp(&results[level], &results[ISA_SCALAR], sizeof initial) == 0);
        }
    }
}

/* One bit at a time, as docs/format.md has it. Returns what the level and the rest leave out. */
static uint32_t split_plainly(uint32_t element, size_t i, head_shape shape, rest_shape rests,
                              ladder_block *block, uint16_t *stripes) {
    unsigned below = bits_below_head(shape) % 32;
    uint32_t head = element >> below & ((1U << shape.head_bits) - 1);
    int32_t level = head ? (int16_t)(head - shape.origin - block->scales[i] / 4 * 4U) : ZERO_LEVEL;
    block->levels[i] = (uint8_t)clamp(level, 0, 255);
    block->signs[i] = (uint8_t)(element >> (8 * shape.width - 1) << 7);
    size_t place = i / LADDER_LANES * (below - rests.dropped + rests.has_sign);
    for (unsigned bit = below + rests.has_sign; bit-- > rests.dropped; place++) {
        uint32_t value = element >> (bit == below ? 8 * shape.width - 1 : bit) & 1;
        stripes[place / 16 * LADDER_LANES + i % LADDER_LANES] |= (uint16_t)(value << (15 - place % 16));
    }
    return (element & ((1U << rests.dropped) - 1)) | (level < 1 || level > 254 ? head << below : 0);
}

static void floats_come_apart_and_together(void **state) {
    (void)state;
    enum { MOST = 18 * LADDER_LANES };
    static ladder_block expected;
    static ladder_block got;
    guarded rooms[] = {guarded_create(4 * MOST + PLACEMENTS),
                       guarded_create(4 * MOST + REST_STRIPE_SIZE + PLACEMENTS),
                       guarded_create(4 * MOST + PLACEMENTS)};
    for (size_t round = 0; round < 120; round++) {
        head_shape shape = {.width = 1U << round % 3, .codes_signs = random_below(2)};
        shape.head_bits = 3 + (unsigned)random_below(shape.width == 1 ? 5 : 8);
        shape.origin = (uint16_t)-random_below(200);
        unsigned below = bits_below_head(shape);
        rest_shape rests = {!shape.codes_signs, random_below(2) ? 0 : (unsigned)random_below(below + 1)};
        size_t count = LADDER_LANES * (1 + random_below(MOST / LADDER_LANES));
        unsigned placement = round % 2 ? 0 : (unsigned)random_below(PLACEMENTS);
        size_t size = stripes_size(shape, rests, count);
        uint8_t *elements = guarded_place(rooms[0], count * shape.width, placement);
        uint8_t *stripes = guarded_place(rooms[1], size, placement);
        uint8_t *joined = guarded_place(rooms[2], count * shape.width, placement);
        uint16_t plain_stripes[2 * MOST + LADDER_LANES] = {0};
        uint32_t lost[MOST];
        uint32_t losses = 0;
        for (size_t i = 0; i < count; i++) {
            uint32_t element = (uint32_t)(random_bits() >> (64 - 8 * shape.width));
            expected.scales[i] = (uint8_t)random_bits();
            if (random_below(200)) {
                uint32_t head = (uint32_t)random_below(min_u64(56, 1U << shape.head_bits));
                element &= ~(((1U << shape.head_bits) - 1) << below | ((1U << rests.dropped) - 1));
                element |= head << below;
                expected.scales[i] %= QUARTERS;
            }
            store_le(elements + i * shape.width, element, shape.width);
            lost[i] = split_plainly(element, i, shape, rests, &expected, plain_stripes);
            losses |= (uint32_t)(lost[i] != 0) << i / LADDER_LANES;
        }
        FOR_EACH_ISA(level) {
            memcpy(got.scales, expected.scales, count);
            random_fill(stripes, size);
            assert_int_equal(ladder_loops_for(level)->split(elements, count, shape, rests, &got, stripes),
                             losses);
            assert_true(memcmp(got.levels, expected.levels, count) == 0 &&
                        memcmp(stripes, plain_stripes, size) == 0);
            for (size_t i = 0; i < count; i++) {
                got.levels[i] = got.levels[i] == ESCAPED_LEVEL ? ZERO_LEVEL : got.levels[i];
                got.signs[i] &= 128;
            }
            ladder_loops_for(level)->join(&got, stripes, count, shape, rests, joined);
            for (size_t i = 0; i < count; i++)
                if (load_le(joined + i * shape.width, shape.width) !=
                    (load_le(elements + i * shape.width, shape.width) ^ lost[i]))
                    fail_msg("element %zu differs in round %zu", i, round);
        }
    }
    for (size_t i = 0; i < COUNT_OF(rooms); i++)
        guarded_destroy(rooms[i]);
}

static void each_isa_fits_like_its_twin(void **state) {
    (void)state;
    enum { ROWS = 3, LONGEST = 200 };
    guarded room = guarded_create(4 * ROWS * LONGEST + PLACEMENTS);
    for (size_t length = 1; length <= LONGEST; length++) {
        head_shape shape = {
            .width = 1U << length % 3, .head_bits = length % 3 ? 10 : 6, .codes_signs = random_below(2)};
        size_t size = ROWS * length * shape.width;
        uint8_t *elements = guarded_place(room, size, length % 2 ? 0 : (unsigned)random_below(PLACEMENTS));
        random_fill(elements, size);
        memset(elements, 0, random_below(size / 2 + 1));
        int16_t columns[LONGEST];
        random_fill((uint8_t *)columns, sizeof columns);
        struct {
            int16_t forecasts[ROWS], excesses[ROWS * LONGEST];
            uint16_t tally[3][LONGEST];
        } results[ISA_COUNT] = {0};
        FOR_EACH_ISA(level) {
            row_batch rows = {elements,
                              ROWS,
                              length,
                              size / ROWS,
                              results[level].forecasts,
                              columns,
                              results[level].excesses,
                              {results[level].tally[0], results[level].tally[1], results[level].tally[2]}};
            fit_loops_for(level)->fit_rows(&rows, shape, &(fit_round){-64, 400, 46, 10});
            assert_true(memcmp(&results[level], &results[ISA_SCALAR], sizeof results[0]) == 0);
        }
    }
    guarded_destroy(room);
}

/* Each element is one of a few patterns, with some of its bits drawn anew. */
static void fill_oddly(uint8_t *data, size_t count, size_t width) {
    uint32_t patterns[] = {
        (uint32_t)random_bits(), (uint32_t)random_bits(), 0, UINT32_MAX, 0x7F800000, 1U << 31};
    uint32_t drawn = UINT32_MAX >> random_below(12) & UINT32_MAX << random_below(24);
    drawn |= (uint32_t)random_below(2) << 31;
    size_t rarity = (size_t)1 << random_below(14);
    size_t usual = random_below(3);
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)random_bits();
        uint32_t element = random_below(rarity) ? patterns[usual] ^ (bits & drawn)
                           : random_below(3)    ? patterns[bits % COUNT_OF(patterns)]
                                                : bits;
        store_le(data + i * width, element >> (32 - 8 * width), width);
    }
}

static void any_rows_and_any_bits_come_back(void **state) {
    (void)state;
    enum { MOST = 3 * LADDER_BLOCK, ROOM = 12 * MOST };
    static const hansa_dtype types[] = {HANSA_BFLOAT16, HANSA_FLOAT16, HANSA_FLOAT32, HANSA_FLOAT8_E4M3FN,
                                        HANSA_FLOAT8_E5M2};
    guarded rooms[] = {guarded_create(4 * MOST + PLACEMENTS), guarded_create(ROOM),
                       guarded_create(4 * MOST + PLACEMENTS)};
    codec_workspace space = {0};
    scale_model fitted = {0};
    scale_model read = {0};
    buffer stored = {0};
    size_t parts = 0;
    size_t with_signs = 0;
    for (size_t round = 0; round < 150; round++) {
        const dtype_info *type = hansa_dtype_info(types[round % COUNT_OF(types)]);
        size_t width = type->bits / 8U;
        size_t count = 3 * (size_t)LADDER_STEP + random_below(MOST - 3 * LADDER_STEP);
        unsigned placement = round % 2 ? 0 : (unsigned)random_below(PLACEMENTS);
        uint8_t *data = guarded_place(rooms[0], count * width, placement);
        fill_oddly(data, count, width);
        assert_ok(hansa_fit_scales(data, count * width, type, random_below((size_t)2 << random_below(17)),
                                   random_bits(), &fitted));
        hansa_fit_rungs(data, count * width, &fitted);
        stored.size = 0;
        assert_ok(hansa_scale_model_append(&space, &fitted, &stored));
        assert_ok(hansa_scale_model_read(&space, stored.data, stored.size, &read));

        size_t offset = random_below(LADDER_STEP) * width;
        coded_chunk chunk = {.size = count * width - offset};
        assert_ok(hansa_ladder_encode(&space, &fitted, data + offset, offset, rooms[1].start, ROOM, &chunk));
        assert_int_equal(chunk.codec, CODEC_LADDER);
        parts += chunk.payload[chunk.payload_size - chunk.tail_size] == RESTS_IN_PART;
        with_signs += fitted.shape.codes_signs;
        chunk.payload =
            memmove(guarded_place(rooms[1], chunk.payload_size, 0), chunk.payload, chunk.payload_size);
        uint8_t *out = guarded_place(rooms[2], chunk.size, placement);
        assert_ok(hansa_ladder_decode(&space, &read, &chunk, offset, out, random_below(2), &chunk.hash));
        assert_true(memcmp(out, data + offset, chunk.size) == 0 &&
                    chunk.hash == hash_bytes(out, chunk.size, 0));
        assert_fails(hansa_ladder_decode(&space, &read, &chunk, offset + read.row_length * width, out, false,
                                         &chunk.hash),
                     HANSA_ERROR_CORRUPT, "does not cover it");

        size_t limit = chunk.payload_size - (round % 2 ? 0 : random_below(chunk.payload_size));
        coded_chunk unchanged = {.size = chunk.size};
        assert_ok(hansa_ladder_encode(&space, &fitted, data + offset, offset,
                                      guarded_place(rooms[1], limit, 0), limit, &unchanged));
        assert_null(unchanged.payload);
    }
    assert_true(parts && parts < 150 && with_signs && with_signs < 150);
    hansa_buffer_free(&stored);
    hansa_scale_model_free(&fitted);
    hansa_scale_model_free(&read);
    hansa_workspace_free(&space);
    for (size_t i = 0; i < COUNT_OF(rooms); i++)
        guarded_destroy(rooms[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SEEDED_TEST(each_isa_codes_like_its_twin), SEEDED_TEST(every_division_is_exact),
        SEEDED_TEST(floats_come_apart_and_together), SEEDED_TEST(each_isa_fits_like_its_twin),
        SEEDED_TEST(any_rows_and_any_bits_come_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
