/* The reader of ONNX files. */
#include "model_file.h"

/* Each message here is shorter than 128 bytes. This frees its content. */
static bytes field_of(unsigned number, bytes before, bytes content) {
    bytes field = {must_allocate(before.size + 2 + content.size), before.size + 2 + content.size};
    memcpy(field.data, before.data, before.size);
    memcpy(store_le(field.data + before.size, content.size << 8 | number << 3 | 2, 2), content.data,
           content.size);
    free(content.data);
    return field;
}

enum { NODE = 1, ATTRIBUTE = 5, INITIALIZER = 5, TENSOR = 5, SUBGRAPH = 6, GRAPH = 7 };

static void add_graph(bytes graph) {
    bytes model = field_of(GRAPH, TEXT("\x08\x09\x12\x01p"), graph);
    ADD_SEED(model);
    free(model.data);
}

static bytes node_with(unsigned kind, bytes value) {
    return field_of(NODE, TEXT(""),
                    field_of(ATTRIBUTE,
                             TEXT("\x12\x01y\x22\x08"
                                  "Constant"),
                             field_of(kind, TEXT("\x0A\x01v"), value)));
}

void make_seeds(void) {
    /* Two float16 in varints, two float32 in float_data with packed axes, and a tensor in another file. */
    const bytes tensors[] = {
        TEXT("\x08\x02\x10\x0A\x2A\x03\x80\x78\x01\x42\x01t"),
        TEXT("\x0A\x02\x01\x02\x10\x01\x22\x08"
             "12345678"),
        TEXT("\x08\x04\x10\x16\x42\x01x\x6A\x0D\x0A\x08location\x12\x01w\x6A\x0B\x0A\x06offset\x12\x01"
             "8\x70\x01")};
    for (size_t i = 0; i < COUNT_OF(tensors); i++) {
        add_graph(node_with(TENSOR, copy_of(tensors[i].data, tensors[i].size)));
        add_graph(
            node_with(SUBGRAPH, field_of(INITIALIZER, TEXT(""), copy_of(tensors[i].data, tensors[i].size))));
    }
    each_golden_file("checkpoint-deltas/base/*.onnx", add_whole_seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_model_file(data, size);
    return 0;
}
