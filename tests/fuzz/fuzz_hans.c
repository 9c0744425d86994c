/* HANS has no checksum, so damage may give wrong values. It must stay within the buffers, and write every
 * value or fail. */
#include "fuzz.h"

enum { LEAST_ROWS = 512, ROW = 64, PDF_SIZE = 1024 };

typedef struct operand {
    hansa_tensor tensor;
    int64_t length;
} operand;

/* Takes the memory over. */
static const hansa_tensor *hold(operand *held, hansa_dtype dtype, bytes memory) {
    held->length = (int64_t)memory.size / (hansa_dtype_bits(dtype) / 8);
    held->tensor =
        (hansa_tensor){sizeof(hansa_tensor), memory.data, memory.size, 0, dtype, 1, .shape = &held->length};
    return &held->tensor;
}

static const hansa_tensor *zeros(operand *held, hansa_dtype dtype, size_t size) {
    return hold(held, dtype, (bytes){must_allocate(size), size});
}

static void release(operand held[5]) {
    for (size_t i = 0; i < 5; i++)
        free(held[i].tensor.data);
}

static void add_encoding(unsigned choice, size_t rows, size_t budget) {
    hansa_dtype dtype = choice & 1 ? HANSA_FLOAT32 : HANSA_BFLOAT16;
    hansa_hans_options options = {.struct_size = sizeof options, .statistic = true, .reshuff = choice & 2};
    size_t sizes[3];
    operand held[5];
    assert_ok(
        hansa_hans_sizes((int64_t)rows * ROW, dtype, budget, &options, &sizes[0], &sizes[1], &sizes[2]));
    const hansa_tensor *input = zeros(&held[0], dtype, rows * ROW * (choice & 1 ? 4 : 2));
    const hansa_tensor *pdf = zeros(&held[1], HANSA_INT32, PDF_SIZE);
    const hansa_tensor *fixed = zeros(&held[2], dtype, sizes[1]);
    fill_weights(input->data, input->size, dtype);
    assert_ok(hansa_hans_encode(NULL, input, pdf, zeros(&held[3], dtype, sizes[0]), fixed,
                                zeros(&held[4], dtype, sizes[2]), &options));
    ADD_SEED(NUMBER(choice, 1), NUMBER(rows - LEAST_ROWS, 2), NUMBER(sizes[2] / 4, 2),
             {fixed->data, fixed->size}, {pdf->data, PDF_SIZE});
    release(held);
}

void make_seeds(void) {
    for (unsigned choice = 0; choice < 4; choice++) {
        add_encoding(choice, LEAST_ROWS + choice, 0);
        add_encoding(choice, LEAST_ROWS + 70, 14000);
        add_encoding(choice, 2 * LEAST_ROWS + 3, 30000);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cursor from = {.next = data, .left = size};
    uint64_t choice = cursor_number(&from, 1);
    size_t count = ROW * (LEAST_ROWS + cursor_number(&from, 2) % 1100);
    size_t var_size = 4 * cursor_number(&from, 2);
    if (from.left < PDF_SIZE)
        return 0;
    hansa_dtype dtype = choice & 1 ? HANSA_FLOAT32 : HANSA_BFLOAT16;
    size_t width = choice & 1 ? 4 : 2;
    hansa_hans_options options = {.struct_size = sizeof options, .reshuff = choice & 2};
    operand held[5];
    const hansa_tensor *fixed = hold(&held[0], dtype, take_copy(&from, from.left - PDF_SIZE));
    const hansa_tensor *pdf = hold(&held[1], HANSA_INT32, take_copy(&from, PDF_SIZE));
    const hansa_tensor *mantissa = zeros(&held[2], dtype, count * (width - 1));
    const hansa_tensor *var = zeros(&held[3], dtype, var_size);
    const hansa_tensor *out = zeros(&held[4], dtype, count * width);
    if (hansa_hans_decode(NULL, mantissa, fixed, var, pdf, out, &options) == HANSA_OK) {
        uint64_t hash = hash_bytes(out->data, out->size, 0);
        memset(out->data, 1, out->size);
        assert_ok(hansa_hans_decode(NULL, mantissa, fixed, var, pdf, out, &options));
        assert_true(hash_bytes(out->data, out->size, 0) == hash);
    }
    release(held);
    return 0;
}
