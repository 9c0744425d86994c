// Writes an archive of one small matrix to standard output.
#include <hansa.h>

#include <array>
#include <iostream>

int main() {
    std::array<int16_t, 6> values{{1, 2, 3, 4, 5, 6}};
    const std::array<int64_t, 2> shape{{3, 2}};
    hansa_tensor matrix = HANSA_TENSOR_INIT;
    matrix.data = values.data();
    matrix.size = sizeof values;
    matrix.dtype = HANSA_INT16;
    matrix.rank = 2;
    matrix.shape = shape.data();

    const hansa_text name{"matrix", 6};
    const hansa_tensor *tensors[] = {&matrix};
    hansa_model_content content = HANSA_MODEL_CONTENT_INIT;
    content.names = &name;
    content.tensors = tensors;
    content.tensor_count = 1;

    hansa_sink *sink = nullptr;
    const bool saved = hansa_sink_from_fd(1, &sink) == HANSA_OK &&
                       hansa_model_save(nullptr, &content, sink, nullptr) == HANSA_OK;
    if (!saved)
        std::cerr << hansa_last_error() << '\n';
    hansa_sink_close(sink);
    return saved ? 0 : 1;
}
