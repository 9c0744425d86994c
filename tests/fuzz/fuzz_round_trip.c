/* Any tensor or file comes back, by default, with HANSA_COMPRESS_BEST and as a delta. The input is a recipe,
 * since a fuzzer would never guess enough bytes with the statistics of weights. */
#include "fuzz.h"

enum { MOST_BYTES = 300000, BEST = 1, DELTA = 2, AS_FILE = 4 };

static const hansa_dtype types[] = {HANSA_BFLOAT16,      HANSA_FLOAT16,     HANSA_FLOAT32, HANSA_FLOAT64,
                                    HANSA_FLOAT8_E4M3FN, HANSA_FLOAT8_E5M2, HANSA_INT8,    HANSA_INT32,
                                    HANSA_INT64,         HANSA_COMPLEX64};

void make_seeds(void) {
    for (size_t i = 0; i < 8 * COUNT_OF(types); i++)
        ADD_SEED(NUMBER(i, 1), NUMBER(i / 8, 1), NUMBER(70 + i, 2), NUMBER(i % 7, 1), NUMBER(0x9000, 2),
                 NUMBER(0x3C04, 3), NUMBER(0x0600, 3), NUMBER(0x3C23, 3));
}

static uint64_t next_noise(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state ^ *state >> 32;
}

/* Each step gives a run of elements, whose top bytes fall off geometrically or evenly, with some low bits
 * zero. Or it repeats what came before. */
static size_t follow_recipe(cursor *from, size_t width, uint8_t *out) {
    uint64_t state = 0;
    size_t size = 0;
    while (from->left >= 5) {
        size_t end = min_u64(size + cursor_number(from, 2) / width * width, MOST_BYTES);
        uint64_t style = cursor_number(from, 1);
        uint64_t centre = cursor_number(from, 1);
        uint64_t zeros = cursor_number(from, 1) % (8 * width);
        size_t distance = (centre + 1) * (zeros + 1) * width;
        for (; size < end; size += width) {
            uint64_t noise = next_noise(&state);
            uint64_t spread = style & 8 ? (noise >> 20) % (1U << style % 8)
                                        : (uint64_t)__builtin_ctzll(noise >> 20 | 1U << 30) * (style % 8) / 4;
            uint64_t top = (centre - spread + (style & 16 ? size / width % 70 / 20 : 0)) ^
                           (style & 32 ? noise >> 63 << 7 : 0);
            uint64_t element = top << (8 * width - 8) | (noise & ((1ULL << (8 * width - 8)) - 1));
            bool repeats = style >= 192 && distance <= size;
            store_le(out + size, repeats ? load_le(out + size - distance, width) : element >> zeros << zeros,
                     width);
        }
    }
    return size;
}

static void check_file(bytes file, const hansa_compress_options *options) {
    bytes archive = {must_allocate(hansa_compress_bound(file.size)), hansa_compress_bound(file.size)};
    bytes out = {must_allocate(file.size), file.size};
    assert_ok(hansa_compress_buffer(NULL, file.data, file.size, archive.data, archive.size, &archive.size,
                                    options));
    assert_ok(restore_by(BY_INDEX, archive, options->base, &out));
    assert_true(same_bytes(out, file));
    free(out.data);
    free(archive.data);
}

/* Updates `old` in place, if there is a base. */
static void check_tensor(const hansa_tensor *tensor, const hansa_tensor *old,
                         const hansa_compress_options *options) {
    bytes archive = {must_allocate(hansa_compress_bound(tensor->size)), hansa_compress_bound(tensor->size)};
    hansa_decompress_options reading = {.struct_size = sizeof reading, .base = options->base};
    assert_ok(hansa_compress_tensor(NULL, tensor, archive.data, archive.size, &archive.size, options));
    assert_ok(hansa_decompress_tensor(NULL, archive.data, archive.size, old, &reading));
    assert_true(memcmp(old->data, tensor->data, tensor->size) == 0);
    free(archive.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static uint8_t made[MOST_BYTES];
    cursor from = {.next = data, .left = size};
    uint64_t choice = cursor_number(&from, 1);
    hansa_dtype dtype = types[cursor_number(&from, 1) % COUNT_OF(types)];
    size_t width = (size_t)hansa_dtype_bits(dtype) / 8;
    size_t row_length = 1 + cursor_number(&from, 2);
    uint64_t rarity = cursor_number(&from, 1);
    size_t rows = follow_recipe(&from, width, made) / width / row_length;
    bytes values = copy_of(made, rows * row_length * width);
    bytes before = copy_of(values.data, values.size);
    for (uint64_t at = 0, state = 0; at < before.size;
         at += width * (1 + next_noise(&state) % (1U << rarity % 16)))
        before.data[at] += (uint8_t)(1 + state % (1 + rarity));

    hansa_tensor tensor = {sizeof tensor,
                           values.data,
                           values.size,
                           0,
                           dtype,
                           2,
                           .shape = (int64_t[]){(int64_t)rows, (int64_t)row_length}};
    hansa_tensor old = tensor;
    old.data = before.data;
    hansa_base *base = NULL;
    if (choice & DELTA && !(choice & AS_FILE))
        assert_ok(hansa_base_from_tensors(NULL, (const hansa_tensor *[]){&old}, 1, NULL, &base));
    hansa_compress_options options = {
        sizeof options, HANSA_COMPRESS_RAW | (choice & BEST ? HANSA_COMPRESS_BEST : 0), .base = base};
    size_t phase = min_u64(choice / 8 % 8, values.size);
    if (choice & AS_FILE)
        check_file((bytes){values.data + phase, values.size - phase}, &options);
    else
        check_tensor(&tensor, &old, &options);
    hansa_base_close(base);
    free(before.data);
    free(values.data);
    return 0;
}
