/* A view is accepted exactly if all its elements lie in its buffer, and operators then stay within that. */
#include "fuzz.h"

enum { MOST_AXES = 6, MOST_ELEMENTS = 1 << 14 };

__extension__ typedef __int128 wide;

typedef struct view {
    hansa_tensor tensor;
    int64_t shape[MOST_AXES];
    int64_t strides[MOST_AXES];
} view;

void make_seeds(void) {
    for (uint8_t operation = 0; operation < 32; operation++) {
        /* Each view: type, flags, rank, size, offset, and a length and a stride for each axis. */
        uint8_t type = operation < 8    ? HANSA_FLOAT32
                       : operation < 16 ? HANSA_BFLOAT16
                       : operation < 24 ? HANSA_UINT8
                                        : HANSA_INT4;
        uint8_t fields[] = {operation, type, 0, 2, 0,  32, 0,  20, 64, 64, 1,
                            type,      0,    2, 0, 32, 3,  20, 1,  64, 21};
        ADD_SEED({fields, sizeof fields});
    }
}

/* Mostly small, but any number can come. */
static int64_t take_number(cursor *from) {
    int64_t first = (int64_t)cursor_number(from, 1);
    if (first < 254)
        return first < 160 ? first : first - 254;
    return (int64_t)(first == 254 ? (1ULL << cursor_number(from, 1) % 64) - 1 : cursor_number(from, 8));
}

static void take_view(cursor *from, view *it) {
    hansa_tensor *tensor = &it->tensor;
    *tensor = (hansa_tensor){.struct_size = sizeof *tensor, .shape = it->shape};
    tensor->dtype = (hansa_dtype)(cursor_number(from, 1) % 48);
    uint64_t flags = cursor_number(from, 1);
    tensor->flags = flags & HANSA_TENSOR_UNPACKED;
    tensor->strides = flags & 2 ? NULL : it->strides;
    tensor->rank = (int32_t)(cursor_number(from, 1) % (MOST_AXES + 1));
    tensor->size = cursor_number(from, 2);
    tensor->data = memset(must_allocate(tensor->size), (int)flags, tensor->size);
    tensor->offset = take_number(from);
    for (int axis = 0; axis < tensor->rank; axis++) {
        it->shape[axis] = take_number(from);
        it->strides[axis] = take_number(from);
    }
}

/* The count of a view that lies in its buffer, or else -1. */
static wide count_if_inside(const hansa_tensor *tensor) {
    size_t nbytes = 0;
    if (hansa_tensor_nbytes(tensor, &nbytes) != HANSA_OK)
        return -1;
    if (!nbytes)
        return 0;
    wide count = 1;
    wide ends[2] = {tensor->offset, tensor->offset};
    for (int axis = tensor->rank - 1; axis >= 0; count *= tensor->shape[axis--]) {
        wide stride = tensor->strides ? tensor->strides[axis] : count;
        ends[stride > 0] += stride * (tensor->shape[axis] - 1);
    }
    int bits = hansa_dtype_bits(tensor->dtype);
    wide held = (wide)tensor->size * 8 / (tensor->flags && bits < 8 ? 8 : bits);
    return ends[0] >= 0 && ends[1] < held ? count : -1;
}

static void view_copy(view both[2]) {
    int64_t ranks[] = {both[0].tensor.rank, both[1].tensor.rank};
    int64_t lengths[2];
    hansa_tensor t[2][4];
    for (size_t i = 0; i < 2; i++) {
        const hansa_tensor *whole = &both[i].tensor;
        lengths[i] = (int64_t)whole->size / 16;
        t[i][0] =
            (hansa_tensor){sizeof *whole, whole->data, whole->size, 0, whole->dtype, 1, .shape = &lengths[i]};
        t[i][1] = (hansa_tensor){sizeof *whole,     both[i].shape, sizeof both[i].shape, 0, HANSA_INT64, 1,
                                 .shape = &ranks[i]};
        t[i][2] = t[i][3] = t[i][1];
        t[i][2].data = both[i].strides;
        t[i][3] = (hansa_tensor){sizeof *whole, &both[i].tensor.offset, 8, 0, HANSA_INT64, .rank = 0};
    }
    hansa_view_copy(NULL, &t[1][0], &t[1][1], &t[1][2], &t[1][3], &t[0][0], &t[0][1], &t[0][2], &t[0][3]);
}

static void compress_and_restore(const hansa_tensor *from, const hansa_tensor *to) {
    static uint8_t archive[32 * MOST_ELEMENTS];
    size_t size = 0;
    if (hansa_compress_tensor(NULL, from, archive, sizeof archive, &size, NULL) == HANSA_OK)
        hansa_decompress_tensor(NULL, archive, size, to, NULL);
}

static void operate(size_t operation, view both[2]) {
    const hansa_tensor *from = &both[0].tensor;
    const hansa_tensor *to = &both[1].tensor;
    hansa_tensor alias = *to;
    alias.data = from->data;
    alias.size = from->size;
    hansa_tensor mask = *from;
    mask.dtype = HANSA_UINT8;
    if (operation < 2)
        hansa_copy(NULL, operation ? &alias : to, from);
    else if (operation < 4)
        hansa_cast(NULL, from, operation % 2 ? &alias : to, NULL);
    else if (operation == 4)
        hansa_select(NULL, from, to, &mask, &alias);
    else if (operation == 5)
        hansa_to_format(NULL, from, HANSA_FORMAT_ND, to, HANSA_FORMAT_FRACTAL_NZ,
                        &(hansa_layout_options){sizeof(hansa_layout_options), .c0 = 2});
    else if (operation == 6)
        compress_and_restore(from, to);
    else
        view_copy(both);
}

/* Whether the shape has few elements, as any with a length of 0 or less does. */
static bool is_small(const hansa_tensor *tensor) {
    double count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis] > 0 ? (double)tensor->shape[axis] : 0;
    return count <= MOST_ELEMENTS;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cursor from = {.next = data, .left = size};
    size_t operation = cursor_number(&from, 1) % 8;
    view both[2];
    for (size_t i = 0; i < 2; i++) {
        take_view(&from, &both[i]);
        assert_true((hansa_tensor_check(&both[i].tensor) == HANSA_OK) ==
                    (count_if_inside(&both[i].tensor) >= 0));
    }
    if (is_small(&both[0].tensor) && is_small(&both[1].tensor))
        operate(operation, both);
    free(both[0].tensor.data);
    free(both[1].tensor.data);
    return 0;
}
