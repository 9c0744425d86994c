/* What Select asks for on an NPU. */
#include "core/bytes.h"
#include "core/error.h"
#include "core/view.h"

#include <hansa/select.h>

#include <inttypes.h>

enum { DEVICE_BLOCK = 32, MASK_ROW_MULTIPLE = 16, LEAST_TMP = 1024, TMP_BASE = 512, LEAST_PASS = 4096 };

typedef struct operand_shape {
    uint64_t count;
    int64_t rows;
    uint64_t row_length;
} operand_shape;

typedef struct device_operands {
    hansa_select_operands given;
    operand_shape tensor, mask;
    bool has_scalar;
} device_operands;

static hansa_status read_shape(const int64_t *lengths, int32_t rank, const char *name, operand_shape *shape) {
    hansa_tensor tensor = {
        .struct_size = sizeof tensor, .dtype = HANSA_UINT8, .rank = rank, .shape = lengths};
    tensor_view view;
    hansa_status status = hansa_view_import_shape(&tensor, &view);
    if (status != HANSA_OK)
        return FAIL(status, "%s: %s", name, hansa_last_error());
    *shape =
        (operand_shape){(uint64_t)view.count, hansa_view_count_rows(&view), (uint64_t)view_row_length(&view)};
    return HANSA_OK;
}

static hansa_status read_operands(const hansa_select_operands *operands, device_operands *read) {
    REQUIRE_POINTER(operands);
    hansa_select_operands *given = &read->given;
    TRY(hansa_import_struct(given, sizeof *given, operands, SIZE_THROUGH(hansa_select_operands, mask_size),
                            "the operands"));
    operand_shape sources[2];
    TRY(read_shape(given->src0_shape, given->src0_rank, "src0", &sources[0]));
    TRY(read_shape(given->src1_shape, given->src1_rank, "src1", &sources[1]));
    TRY(read_shape(given->mask_shape, given->mask_rank, "mask", &read->mask));
    read->tensor = sources[sources[0].count == 1];
    read->has_scalar = sources[0].count == 1 || sources[1].count == 1;
    return HANSA_OK;
}

static hansa_status check_sense(const device_operands *read, hansa_status refusal) {
    int32_t mask_size = read->given.mask_size;
    if (!read->has_scalar)
        return FAIL(refusal, "on an NPU one source must be a scalar, and neither is");
    if (read->mask.count == 1)
        return FAIL(refusal, "on an NPU the mask cannot be a scalar");
    if (read->given.value_size != 2 && read->given.value_size != 4)
        return FAIL(refusal, "the value size is %d, and on an NPU must be 2 or 4",
                    (int)read->given.value_size);
    if (mask_size != 1 && mask_size != 2 && mask_size != 4)
        return FAIL(refusal, "the mask's element size is %d, and must be 1, 2 or 4", (int)mask_size);
    return HANSA_OK;
}

static uint64_t size_for_pass(uint64_t count) {
    return max_u64(LEAST_TMP, 2 * round_up(count, DEVICE_BLOCK) + TMP_BASE);
}

hansa_status hansa_select_tmp_size(const hansa_select_operands *operands, uint32_t *min_size,
                                   uint32_t *max_size) {
    REQUIRE_POINTER(min_size);
    REQUIRE_POINTER(max_size);
    device_operands read;
    TRY(read_operands(operands, &read));
    TRY(check_sense(&read, HANSA_ERROR_INVALID_ARGUMENT));
    uint64_t count = read.tensor.count;
    if (count > INT32_MAX)
        return FAIL(HANSA_ERROR_LIMIT, "the tensor has %" PRIu64 " elements, which passes an NPU's 32 bits",
                    count);
    bool copies_mask =
        !read.given.reuse_mask && read.mask.row_length != read.tensor.row_length && read.mask.row_length > 1;
    uint64_t extra = copies_mask ? round_up(count * (uint64_t)read.given.mask_size, DEVICE_BLOCK) : 0;
    uint64_t most = size_for_pass(count) + extra;
    if (most > UINT32_MAX)
        return FAIL(HANSA_ERROR_LIMIT, "the temporary size is %" PRIu64 ", which passes an NPU's 32 bits",
                    most);
    *min_size = (uint32_t)(size_for_pass(min_u64(count, LEAST_PASS)) + extra);
    *max_size = (uint32_t)most;
    return HANSA_OK;
}

hansa_status hansa_select_min_tmp_size(const hansa_select_operands *operands, uint32_t *size) {
    return hansa_select_tmp_size(operands, size, &(uint32_t){0});
}

hansa_status hansa_select_max_tmp_size(const hansa_select_operands *operands, uint32_t *size) {
    return hansa_select_tmp_size(operands, &(uint32_t){0}, size);
}

hansa_status hansa_select_check_device(const hansa_select_operands *operands) {
    const hansa_status refusal = HANSA_ERROR_UNSUPPORTED;
    device_operands read;
    TRY(read_operands(operands, &read));
    TRY(check_sense(&read, refusal));
    uint64_t row = read.tensor.row_length;
    uint64_t mask_row = read.mask.row_length;
    if (mask_row < row)
        return FAIL(refusal, "the mask's rows have %" PRIu64 " elements, fewer than the tensor's %" PRIu64,
                    mask_row, row);
    if (row * (uint64_t)read.given.value_size % DEVICE_BLOCK)
        return FAIL(
            refusal,
            "on an NPU the tensor's rows must be multiples of 32 bytes, and %" PRIu64 " values are not", row);
    if (mask_row * (uint64_t)read.given.mask_size % DEVICE_BLOCK || mask_row % MASK_ROW_MULTIPLE)
        return FAIL(refusal,
                    "on an NPU the mask's rows must be multiples of 32 bytes and of 16 elements, and %" PRIu64
                    " elements are not",
                    mask_row);
    if (read.tensor.rows != read.mask.rows)
        return FAIL(refusal, "the tensor has %" PRId64 " rows, but the mask has %" PRId64, read.tensor.rows,
                    read.mask.rows);
    return HANSA_OK;
}
