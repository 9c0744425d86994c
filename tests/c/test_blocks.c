/* The codecs of quantised blocks, and their kernels against the scalar twins beside guard pages. */
#include "support.h"

#include "blocks/blocks.h"
#include "blocks/columns.h"
#include "blocks/work.h"

#include <fenv.h>

enum { MOST_CODES = 4 * STRIPE, ROOM = 128 << 10 };

static const block_kernels *twin = &hansa_block_kernels_scalar;
static guarded rooms[3];

static uint8_t *fresh(size_t which, size_t size, unsigned placement) {
    uint8_t *place = guarded_place(rooms[which], size, placement);
    random_fill(place, size);
    return place;
}

static void for_each_isa(void (*check)(const block_kernels *kernels, unsigned placement)) {
    for (isa_level level = ISA_SCALAR; level < ISA_COUNT; level++)
        for (unsigned placement = 0; hansa_isa_is_available(level) && placement < PLACEMENTS; placement++)
            check(block_kernels_for(level), placement);
}

static void check_layer(const block_kernels *kernels, block_row row, code_layer layer, unsigned placement) {
    uint8_t expected[2 * MOST_CODES];
    size_t size = row.count * row.size;
    size_t count = row.count * row.length;
    uint8_t *blocks = fresh(0, size, placement);
    for (int adds = 0; adds < 2; adds++) {
        uint8_t *codes = fresh(1, count, placement);
        twin->unpack(blocks, row, layer, adds, memcpy(expected, codes, count));
        kernels->unpack(blocks, row, layer, adds, codes);
        assert_memory_equal(codes, expected, count);
    }
    uint8_t *codes = fresh(1, count, placement);
    twin->pack(codes, row, layer, memcpy(expected, blocks, size));
    kernels->pack(codes, row, layer, blocks);
    assert_memory_equal(blocks, expected, size);
}

static void check_layers(const block_kernels *kernels, unsigned placement) {
    for (const block_type *type = hansa_block_types; type < hansa_block_types + BLOCK_TYPE_COUNT; type++) {
        block_row row = {1 + random_below(MOST_CODES / type->layout.length), type->layout.size,
                         type->layout.length};
        for (size_t i = 0; i < 2 && type->layers[i].bits; i++)
            check_layer(kernels, row, type->layers[i], placement);
    }
}

static void check_peaks(const block_kernels *kernels, unsigned placement) {
    for (size_t length = 16; length <= 32; length *= 2) {
        size_t count = 2 + 2 * random_below(MOST_CODES / 64);
        uint8_t *codes = fresh(0, count * length, placement);
        uint8_t *places = fresh(1, count, placement);
        uint8_t expected[MOST_CODES];
        uint8_t zero = (uint8_t)random_bits();
        for (size_t i = 0; i < count * length; i++)
            codes[i] >>= placement % 8;
        twin->find_peaks(codes, count, length, zero, expected);
        kernels->find_peaks(codes, count, length, zero, places);
        assert_memory_equal(places, expected, count);
    }
}

/* From even ones to those with a frequency of 255. */
static void random_table(nibble_table *table) {
    uint8_t favourites[NIBBLE_SYMBOLS];
    size_t count = 1 + random_below(NIBBLE_SYMBOLS);
    for (size_t i = 0; i < count; i++)
        favourites[i] = (uint8_t)random_below(NIBBLE_SYMBOLS - 1);
    memset(table->frequencies, (int)random_below(2), NIBBLE_SYMBOLS);
    table->frequencies[NIBBLE_SYMBOLS - 1] = 1;
    while (!hansa_nibble_table_complete(table))
        table->frequencies[favourites[random_below(count)]]++;
}

/* The halves of states at which a division is nearest to going wrong. */
static uint16_t random_half(void) {
    return (uint16_t)(random_below(2) ? random_bits() >> (48 + random_below(16)) : random_below(3) - 1);
}

static void check_coder(const block_kernels *kernels, unsigned placement) {
    nibble_table tables[4];
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        random_table(&tables[i]);
    nibble_coder first = {.tables = tables,
                          .shift = (unsigned)random_below(5),
                          .sub_length = (size_t)16 << random_below(2),
                          .skips_first = random_below(2)};
    for (size_t lane = 0; lane < NIBBLE_LANES; lane++) {
        first.low[lane] = random_half();
        first.high[lane] = (uint16_t)max_u64(random_half(), 1);
    }
    size_t count = NIBBLE_STEP * (1 + random_below(MOST_CODES / NIBBLE_STEP));
    uint8_t *contexts = fresh(0, count / first.sub_length, placement);
    uint8_t *codes = fresh(1, count, placement);
    for (size_t i = 0; i < count; i++) {
        const nibble_table *table = &tables[contexts[i / first.sub_length] %= COUNT_OF(tables)];
        while (!table->frequencies[codes[i] >> first.shift & 15])
            codes[i] = (uint8_t)random_bits();
    }

    nibble_coder coder = first;
    nibble_coder expected = first;
    uint8_t words[MOST_CODES + 2 * NIBBLE_SLACK] = {0};
    uint8_t *end = words + MOST_CODES + NIBBLE_SLACK;
    const uint8_t *start = twin->encode(&expected, codes, contexts, count, end);
    size_t size = (size_t)(end - start);
    uint8_t *room = fresh(2, size + NIBBLE_SLACK, placement);
    assert_ptr_equal(kernels->encode(&coder, codes, contexts, count, room + NIBBLE_SLACK + size),
                     room + NIBBLE_SLACK);
    assert_memory_equal(room + NIBBLE_SLACK, start, size);
    assert_memory_equal(&coder, &expected, offsetof(nibble_coder, tables));

    uint8_t original[MOST_CODES];
    memcpy(original, codes, count);
    assert_ptr_equal(kernels->decode(&coder, memcpy(room, start, size), contexts, count, codes), room + size);
    assert_memory_equal(&coder, &first, offsetof(nibble_coder, tables));
    for (size_t i = 0; i < count; i++)
        if (!first.skips_first || i % first.sub_length)
            assert_int_equal(codes[i], original[i] & 15 << first.shift);
}

static void layers(void **state) {
    (void)state;
    for_each_isa(check_layers);
}

static void peaks(void **state) {
    (void)state;
    for_each_isa(check_peaks);
}

static void the_coder_in_every_rounding_mode(void **state) {
    (void)state;
    static const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        fesetround(modes[i]);
        for_each_isa(check_coder);
    }
}

static void levels_are_the_same_on_every_isa(void **state) {
    (void)state;
    codec_workspace space = {0};
    for (const block_type *type = hansa_block_types; type < hansa_block_types + BLOCK_TYPE_COUNT; type++) {
        for (isa_level level = ISA_NEON; level < ISA_COUNT; level++) {
            if (!hansa_isa_is_available(level))
                continue;
            block_work work;
            size_t count = 1 + random_below(600);
            assert_ok(hansa_block_work_begin(&space, type, count, 0, &work));
            block_scale_loops_for(level)->unpack(type, fresh(0, count * type->layout.size, 0), count,
                                                 work.scales);
            uint8_t *levels = fresh(1, work.sub_count, 0);
            block_scale_loops_for(level)->levels(type, work.scales, count, levels);
            hansa_block_scale_loops_scalar.levels(type, work.scales, count, work.contexts);
            assert_memory_equal(levels, work.contexts, work.sub_count);
        }
    }
    hansa_workspace_free(&space);
}

typedef hansa_status decoder(codec_workspace *space, const coded_chunk *chunk, uint8_t *out);

static void check_decoding(codec_workspace *space, decoder *decode, coded_chunk chunk, const uint8_t *data) {
    const uint8_t *payload = chunk.payload;
    uint8_t *out = fresh(1, chunk.size, (unsigned)random_below(2));
    chunk.payload = memcpy(fresh(2, chunk.payload_size, 0), payload, chunk.payload_size);
    assert_ok(decode(space, &chunk, out));
    assert_memory_equal(out, data, chunk.size);
    chunk.payload_size = random_below(2) ? chunk.payload_size - 1 : random_below(chunk.payload_size);
    chunk.payload = memcpy(fresh(2, chunk.payload_size, 0), payload, chunk.payload_size);
    assert_int_equal(decode(space, &chunk, out), HANSA_ERROR_CORRUPT);
}

/* Bytes from noise to zeros. */
static const uint8_t *fresh_blocks(size_t size) {
    uint8_t *data = fresh(0, size, (unsigned)random_below(2));
    size_t thinning = random_below(8);
    for (size_t round = 0; round < thinning; round++)
        for (size_t i = 0; i < size; i++)
            data[i] &= (uint8_t)random_bits();
    return data;
}

static void any_bytes_come_back(void **state) {
    (void)state;
    static const hansa_block_layout by_columns[] = {{"IQ2_XXS", 256, 66}, {"IQ3_S", 256, 110}};
    codec_workspace space = {0};
    buffer payload = {0};
    coded_chunk chunk;
    for (size_t round = 0; round < 20; round++) {
        size_t count = round < 10 ? round + 1 : 1 + random_below(550);
        for (const block_type *type = hansa_block_types; type < hansa_block_types + BLOCK_TYPE_COUNT;
             type++) {
            const uint8_t *data = fresh_blocks(count * type->layout.size);
            assert_ok(hansa_blocks_encode(&space, type, data, count * type->layout.size, &payload, &chunk));
            check_decoding(&space, hansa_blocks_decode, chunk, data);
        }
        const hansa_block_layout *layout = &by_columns[round % 2];
        const uint8_t *data = fresh_blocks(count * layout->size);
        assert_ok(hansa_columns_encode(&space, hansa_column_type_of(layout), data, count * layout->size,
                                       &payload, &chunk));
        check_decoding(&space, hansa_columns_decode, chunk, data);
    }
    hansa_buffer_free(&payload);
    hansa_workspace_free(&space);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SEEDED_TEST(layers), SEEDED_TEST(peaks), SEEDED_TEST(the_coder_in_every_rounding_mode),
        SEEDED_TEST(levels_are_the_same_on_every_isa), SEEDED_TEST(any_bytes_come_back)};
    for (size_t i = 0; i < COUNT_OF(rooms); i++)
        rooms[i] = guarded_create(ROOM);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
