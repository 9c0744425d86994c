/* Predictions are part of the stored format, so they are the same bytes on every CPU, for any input at all.
 */
#include "support.h"

#include "archive/narrowed.h"

#include <fenv.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { COUNT = 5 * 2048 + 256 * 2, ROW = 256 };

/* These tests need the same inputs whatever the seed, and wherever they run. */
static uint64_t next_bits(uint64_t *state) {
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return *state >> 32;
}

/* Stretches of any bits, of weights, of tiny values, and of zeros of either sign. */
static void fill_floats(uint8_t *out, size_t count, size_t width, uint64_t *state) {
    static const uint32_t masks[] = {0xFFFFFFFF, 0x81FFFFFF, 0x80FFFFFF, 0x80000000, 0x81F00000, 0x01FFFFFF};
    static const uint32_t ones[] = {0, 0x3C000000, 0, 0, 0x3C000000, 0x7E000000};
    for (size_t i = 0; i < count; i++) {
        size_t kind = i / 288 % COUNT_OF(masks);
        store_le(out + i * width, ((next_bits(state) & masks[kind]) | ones[kind]) >> (32 - 8 * width), width);
    }
}

static narrow_recipe recipe_of(size_t number) {
    static const hansa_dtype wides[] = {HANSA_FLOAT32, HANSA_FLOAT16, HANSA_BFLOAT16};
    static const hansa_dtype elements[] = {HANSA_FLOAT16,       HANSA_BFLOAT16,      HANSA_FLOAT8_E4M3FN,
                                           HANSA_FLOAT8_E5M2,   HANSA_FLOAT6_E3M2FN, HANSA_FLOAT6_E2M3FN,
                                           HANSA_FLOAT4_E2M1FN, HANSA_FLOAT4_E1M2};
    static const float globals[] = {1, 0.0123F, -3e37F, 2e-38F, 1};
    size_t kind = number / 3;
    return (narrow_recipe){wides[number % 3],
                           (row_order)(number / 2 % ROW_ORDER_COUNT),
                           6,
                           ROW,
                           kind < 12 ? FORM_BLOCKS : (narrow_form)(1 + (kind - 12) / 8),
                           &hansa_block_types[kind % 12],
                           elements[kind % 8],
                           wides[kind % 3],
                           globals[number % 5],
                           5,
                           100,
                           0,
                           HANSA_FLOAT32};
}

enum { RECIPES = 3 * (12 + 4 * 8) };

/* Codes noise by every recipe, and decodes it again. Returns a hash of all the predictions. */
static uint64_t code_by_every_recipe(void) {
    static uint8_t data[2 * COUNT], scales[4 * COUNT], out[2 * COUNT];
    guarded memory = guarded_create((size_t)4 * COUNT);
    codec_workspace space = {0};
    delta_workspace delta = {0};
    buffer buffers[3] = {{0}};
    narrowed_room room = {&space, &delta, &buffers[0], &buffers[1]};
    uint64_t digest = 0;
    uint64_t state = 1;
    for (size_t number = 0; number < RECIPES; number++) {
        narrow_recipe recipe = recipe_of(number);
        assert_true(hansa_recipe_is_valid(&recipe));
        size_t width = wide_width(recipe.wide);
        uint8_t *wide = guarded_place(memory, COUNT * width, (unsigned)number % 2);
        fill_floats(wide, COUNT, width, &state);
        fill_floats(scales, COUNT, 4, &state);
        fill_floats(data, COUNT / 2, 4, &state);
        hansa_source wide_source = hansa_memory_source(wide, COUNT * width);
        hansa_source own = hansa_memory_source(scales, sizeof scales);
        base_part part = {.source = &wide_source, .size = COUNT * width};
        narrow_unit unit = hansa_narrow_unit(&recipe);
        size_t skipped = number % 4;
        narrow_piece piece = {&recipe, &own, skipped * unit.size, data,
                              (COUNT / unit.length - skipped) * unit.size};
        coded_chunk chunk;
        buffers[2].size = 0;
        assert_ok(hansa_narrowed_encode(room, piece, &part, &buffers[2], &chunk));
        digest = hash_bytes(buffers[1].data, piece.size, digest);
        chunk.payload += 16;
        chunk.payload_size -= 16;
        uint64_t hash = 0;
        assert_ok(hansa_narrowed_decode(room, &(narrowed_chunk){chunk, skipped * unit.length, 0}, &part, out,
                                        false, &hash));
        assert_memory_equal(out, data, piece.size);
        assert_int_equal(hash, chunk.hash);
    }
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        hansa_buffer_free(&buffers[i]);
    hansa_workspace_free(&space);
    delta_workspace_free(&delta);
    guarded_destroy(memory);
    return digest;
}

/* It must never change. */
static const uint64_t digest_of_predictions = 0x965DA09FFAA72E85;

static void predictions_are_what_they_always_were(void **state) {
    (void)state;
    assert_int_equal(code_by_every_recipe(), digest_of_predictions);
}

static void rounding_and_flushing_change_nothing(void **state) {
    (void)state;
    static const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        fesetround(modes[i]);
#ifdef __x86_64__
        _mm_setcsr(_mm_getcsr() | 0x8040);
#elif !defined(__clang__)
        __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1U << 24);
#endif
        uint64_t digest = code_by_every_recipe();
        assert_int_equal(fegetround(), modes[i]);
        fesetenv(FE_DFL_ENV);
        assert_int_equal(digest, digest_of_predictions);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(predictions_are_what_they_always_were),
        cmocka_unit_test(rounding_and_flushing_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
