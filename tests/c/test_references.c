/* Chunks that need more than themselves: deltas, duplicates and modelled ones. */
#include "golden.h"

#include "archive/container.h"
#include "delta/kernels.h"
#include "scale_model/heads.h"

static void marks_match_their_twin(void **state) {
    (void)state;
    enum { LONGEST = 300 };
    guarded memory[2] = {guarded_create(8 * LONGEST + 64), guarded_create(8 * LONGEST + 64)};
    for (size_t width = 1; width <= 8; width *= 2) {
        for (size_t count = 1; count <= LONGEST; count++) {
            unsigned placement = count % 3 ? 0 : (unsigned)random_below(PLACEMENTS);
            uint8_t *data = guarded_place(memory[0], count * width, placement);
            uint8_t *base = guarded_place(memory[1], count * width, placement);
            random_fill(data, count * width);
            memcpy(base, data, count * width);
            for (size_t i = random_below(count); i > 0; i--)
                base[random_below(count * width)] ^= (uint8_t)(1U << random_below(8));
            uint64_t marks[2][LONGEST / MARKS_PER_WORD + 2] = {{0}};
            assert_int_equal(mark_kernel_for(hansa_isa_level())(data, base, count, width, marks[0]),
                             hansa_mark_changes_scalar(data, base, count, width, marks[1]));
            assert_memory_equal(marks[0], marks[1], sizeof marks[0]);
        }
    }
    guarded_destroy(memory[0]);
    guarded_destroy(memory[1]);
}

/* Table t has one share of 2^t - 1 or all the slots, and gives what is left to another symbol. */
static void fill_tables(uint32_t *slots) {
    for (uint32_t table = 0; table < TABLE_COUNT; table++) {
        uint32_t first = table > RANS_BITS ? RANS_TOTAL : (2U << table) / 2 - (table > 0);
        for (uint32_t slot = 0; slot < RANS_TOTAL; slot++)
            *slots++ =
                slot < first ? rans_slot(0, first, slot) : rans_slot(255, RANS_TOTAL - first, slot - first);
    }
}

static void rans_matches_its_twin(void **state) {
    (void)state;
    enum { LONGEST = 700 };
    static uint32_t slots[TABLE_COUNT * RANS_TOTAL];
    fill_tables(slots);
    const rans_kernels *kernels[] = {rans_kernels_for(hansa_isa_level()), &hansa_rans_kernels_scalar};
    for (size_t count = 0; count <= LONGEST; count++) {
        uint16_t contexts[LONGEST];
        uint8_t words[2 * LONGEST + RANS_SLACK];
        random_fill((uint8_t *)contexts, sizeof contexts);
        random_fill(words, sizeof words);
        uint32_t states[2][RANS_LANES];
        for (size_t lane = 0; lane < RANS_LANES; lane++)
            states[0][lane] = states[1][lane] =
                (uint32_t)(random_bits() >> (33 + random_below(16))) | RANS_LOWEST_STATE;
        uint8_t symbols[2][LONGEST] = {{0}};
        assert_ptr_equal(kernels[0]->decode(words, contexts, count, slots, states[0], symbols[0]),
                         kernels[1]->decode(words, contexts, count, slots, states[1], symbols[1]));
        assert_memory_equal(states[0], states[1], sizeof states[0]);
        assert_memory_equal(symbols[0], symbols[1], sizeof symbols[0]);
    }
}

enum { TENSOR_SIZE = 24000 };

typedef struct scene {
    bytes old;
    bytes model;
    bytes archive;
    hansa_source *source;
    hansa_model *opened;
    hansa_base *base;
} scene;

/* Five bfloat16 tensors, which between them take every codec that refers to something. */
static bytes save_tensors(uint16_t (*values)[TENSOR_SIZE / 2], size_t count) {
    static const int64_t shape[] = {TENSOR_SIZE / 200, 100};
    hansa_text names[] = {{"a", 1}, {"b", 1}, {"c", 1}, {"d", 1}, {"e", 1}};
    hansa_tensor tensors[COUNT_OF(names)];
    const hansa_tensor *pointers[COUNT_OF(names)];
    for (size_t i = 0; i < count; i++) {
        tensors[i] = (hansa_tensor){.struct_size = sizeof tensors[i],
                                    .data = values[i],
                                    .size = TENSOR_SIZE,
                                    .dtype = HANSA_BFLOAT16,
                                    .rank = 2,
                                    .shape = shape};
        pointers[i] = &tensors[i];
    }
    bytes file = {must_allocate((size_t)6 * TENSOR_SIZE), 0};
    hansa_sink *sink = NULL;
    assert_ok(hansa_sink_from_memory(file.data, (size_t)6 * TENSOR_SIZE, &sink));
    hansa_model_content content = {
        .struct_size = sizeof content, .names = names, .tensors = pointers, .tensor_count = count};
    assert_ok(hansa_model_save_plain(NULL, &content, sink));
    file.size = hansa_sink_size(sink);
    hansa_sink_close(sink);
    return file;
}

static scene make_scene(void) {
    static uint16_t values[5][TENSOR_SIZE / 2];
    fill_weights((uint8_t *)values, sizeof values, HANSA_BFLOAT16);
    scene it = {.old = save_tensors(values, 3)};
    for (size_t i = 0; i < TENSOR_SIZE / 2; i++) {
        values[1][i] += (uint16_t)(random_below(50) == 0);
        values[2][i] += (uint16_t)(1 + random_below(3));
        values[4][i] = values[3][i] += (uint16_t)(i % 100 % 7 * 128);
    }
    it.model = save_tensors(values, 5);
    assert_ok(hansa_source_from_memory(it.old.data, it.old.size, &it.source));
    assert_ok(hansa_model_open(NULL, it.source, &it.opened));
    assert_ok(hansa_base_from_models((const hansa_model *[]){it.opened}, 1, "old", &it.base));
    hansa_compress_options options = {
        .struct_size = sizeof options, .flags = HANSA_COMPRESS_BEST, .base = it.base};
    size_t capacity = hansa_compress_bound(it.model.size);
    it.archive.data = must_allocate(capacity);
    assert_ok(hansa_compress_buffer(NULL, it.model.data, it.model.size, it.archive.data, capacity,
                                    &it.archive.size, &options));
    return it;
}

static void free_scene(scene it) {
    hansa_base_close(it.base);
    hansa_model_close(it.opened);
    hansa_source_close(it.source);
    free(it.old.data);
    free(it.model.data);
    free(it.archive.data);
}

/* Returns how many of the routes succeed. One that does must give the model. */
static int read_every_way(const scene *it, const hansa_base *base, uint8_t *memory) {
    int successes = 0;
    for (archive_route route = 0; route < ROUTE_COUNT; route++) {
        bytes out = {memset(memory, 0, it->model.size), it->model.size};
        bool succeeds = restore_by(route, it->archive, base, &out) == HANSA_OK;
        assert_true(!succeeds || same_bytes(out, it->model));
        successes += succeeds;
    }
    return successes;
}

static void every_reference_is_followed_and_checked(void **state) {
    (void)state;
    scene it = make_scene();
    uint8_t *out = must_allocate(it.model.size);
    unsigned codecs = 0;
    for (const uint8_t *at = it.archive.data + ARCHIVE_HEADER_SIZE; *at != RECORD_END;
         at += RECORD_HEADER_SIZE + read_index_entry(at).payload_size)
        codecs |= *at < CODEC_COUNT ? 1U << *at : 0;
    assert_int_equal(codecs >> CODEC_MODELLED << CODEC_MODELLED,
                     1 << CODEC_DUPLICATE | 1 << CODEC_UNCHANGED | 1 << CODEC_SPARSE | 1 << CODEC_DIFFERENCE |
                         1 << CODEC_LADDER);
    assert_int_equal(read_every_way(&it, it.base, out), ROUTE_COUNT);
    assert_int_equal(read_every_way(&it, NULL, out), 0);
    assert_non_null(strstr(hansa_last_error(), "needs the base 'old' (3 tensors, 72000 bytes"));
    for (size_t tensor = 0; tensor < 3; tensor++) {
        uint8_t *byte = it.old.data + it.old.size - 1 - tensor * TENSOR_SIZE - random_below(TENSOR_SIZE);
        *byte ^= 1;
        assert_int_equal(read_every_way(&it, it.base, out), 0);
        assert_non_null(strstr(hansa_last_error(), "has other values"));
        *byte ^= 1;
    }
    free(out);
    free_scene(it);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(marks_match_their_twin),
                                       SEEDED_TEST(rans_matches_its_twin),
                                       SEEDED_TEST(every_reference_is_followed_and_checked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
