/* The readers of torch.save's zip file and older stream, and of the pickles in them. */
#include "model_file.h"

#define PREAMBLE                                                                                             \
    "\x80\x02\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19.\x80\x02M\xE9\x03.\x80\x02}.\x80\x02"

/* 240 values of float32, under the key "0". */
#define STORAGE                                                                                              \
    "(U\x07storagectorch\nFloatStorage\nU\x01"                                                               \
    "0U\x03"                                                                                                 \
    "cpuK\xF0NtQq\x01"

static const char *const objects[] = {
    /* A dict of a transposed view, and of a list that holds that again, the storage and the dict. */
    "}q\x02(U\x01wctorch._utils\n_rebuild_tensor_v2\n(" STORAGE
    "K\x01K\x0AK\x14\x86K\x01K\x0A\x86\x89}tRq\x03"
    "K\x07](h\x03h\x01h\x02"
    "eu",
    /* A module, whose parameter is an expanded view with a type of its own. */
    "\x8C\x01m\x8C\x01M\x93)\x81}\x8C\x0B_parametersccollections\nOrderedDict\n)R\x8C\x01p"
    "ctorch._utils\n_rebuild_parameter\nctorch._utils\n_rebuild_tensor_v3\n(" STORAGE
    "\x8A\x01\x02K\x03I200\n\x86K\x01K\x01\x86\x89}ctorch\nfloat4_e2m1fn_x2\ntR\x88}\x87Rssb"};

void make_seeds(void) {
    uint8_t values[240 * sizeof(float)];
    fill_weights(values, sizeof values, HANSA_FLOAT32);
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        ADD_SEED(TEXT(PREAMBLE), {(uint8_t *)objects[i], strlen(objects[i])},
                 TEXT(".\x80\x02]U\x01"
                      "0a."),
                 NUMBER(240, 8), {values, sizeof values});
    each_golden_file("checkpoint-deltas/base/*.pt", add_whole_seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_model_file(data, size);
    return 0;
}
