#include "views.h"

int random_shape(int64_t *shape, int most_rank, int64_t most) {
    static const int64_t usual[] = {1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65, 256, 300, 1024};
    int rank = (int)random_below((size_t)most_rank + 1);
    for (int axis = 0; axis < rank; axis++) {
        int64_t length = random_below(3) ? usual[random_below(sizeof usual / sizeof usual[0])]
                                         : 1 + (int64_t)random_below(3000);
        int other = (int)random_below((size_t)axis + 1);
        length = length <= most ? length : 1 + (int64_t)random_below((size_t)most);
        most /= length;
        shape[axis] = other < axis ? shape[other] : length;
        shape[other] = length;
    }
    return rank;
}

static void shuffle_axes(int *order, int rank) {
    for (int swaps = (int)random_below(3); swaps && rank; swaps--) {
        size_t a = random_below((size_t)rank);
        size_t b = random_below((size_t)rank);
        int held = order[a];
        order[a] = order[b];
        order[b] = held;
    }
}

test_view random_view(hansa_dtype dtype, uint32_t flags, int rank, const int64_t *shape, view_style style) {
    test_view view = {.tensor = HANSA_TENSOR_INIT, .count = 1, .bits = (size_t)hansa_dtype_bits(dtype)};
    view.tensor.dtype = dtype;
    view.tensor.flags = flags;
    view.tensor.rank = rank;
    if (view.bits < 8 && flags)
        view.bits = 8;
    int order[HANSA_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = rank - 1 - axis;
    bool is_plain = style == VIEW_DENSE;
    if (!is_plain)
        shuffle_axes(order, rank);
    int64_t stride = is_plain || random_below(4) ? 1 : 2 + (int64_t)random_below(4);
    int64_t span = 1 + (view.tensor.offset = is_plain ? 0 : (int64_t)random_below(2));
    for (int i = 0; i < rank; i++) {
        int64_t length = view.shape[order[i]] = shape[order[i]];
        int64_t step = style == VIEW_REPEATING && !random_below(3) ? (int64_t)random_below(3) : stride;
        bool flips = !is_plain && !random_below(6);
        view.strides[order[i]] = flips ? -step : step;
        view.tensor.offset += flips ? (length - 1) * step : 0;
        span += (length - 1) * step;
        stride =
            stride * length + (is_plain || random_below(4) ? 0 : (int64_t)random_below((size_t)stride + 1));
        view.count *= length;
    }
    view.tensor.size = ((size_t)span * view.bits + 7) / 8;
    return view;
}

const hansa_tensor *tensor_of(test_view *view) {
    view->tensor.shape = view->shape;
    view->tensor.strides = view->strides;
    return &view->tensor;
}

static size_t first_bit(const test_view *view, int64_t number) {
    int64_t place = view->tensor.offset;
    for (int axis = view->tensor.rank - 1; axis >= 0; number /= view->shape[axis--])
        place += number % view->shape[axis] * view->strides[axis];
    return (size_t)place * view->bits;
}

element get_element(const test_view *view, const uint8_t *data, int64_t number) {
    element value = {{0}};
    size_t at = first_bit(view, number);
    memcpy(value.bytes, data + at / 8, view->bits / 8);
    for (size_t bit = 0; bit < view->bits % 8; bit++, at++)
        value.bytes[0] |= (uint8_t)((data[at / 8] >> at % 8 & 1) << bit);
    return value;
}

void set_element(const test_view *view, uint8_t *data, int64_t number, element value) {
    size_t at = first_bit(view, number);
    memcpy(data + at / 8, value.bytes, view->bits / 8);
    for (size_t bit = 0; bit < view->bits % 8; bit++, at++)
        data[at / 8] = (uint8_t)((data[at / 8] & ~(1 << at % 8)) | (value.bytes[0] >> bit & 1) << at % 8);
}
