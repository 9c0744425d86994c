/* Whatever a config says, it is refused in printable words or leaves no setting behind once it is rewritten,
 * and any tile that it gives fits the scales. */
#include "fuzz.h"

#include "convert/architectures.h"
#include "convert/tiles.h"
#include "core/json.h"

void make_seeds(void) {
    static const char *const configs[] = {
        "{\"parts\": [{\"quantization\": \"fp8\", \"quantization_config\": {\"quant_method\": \"mxfp4\"}}]}",
        "{\"model_type\": \"llava\", \"text_config\": {\"model_type\": \"t5\", \"quantization_config\": "
        "{\"quant_method\": \"fp8\", \"weight_block_size\": [96.0, \"128\"], \"scale_fmt\": \"ue8m0\"}}}",
        "\xEF\xBB\xBF{\"compression_config\": {\"config_groups\": {\"a\": {\"targets\": [\"Linear\", "
        "\"up\"], "
        "\"weights\": {\"type\": \"float\", \"block_structure\": \"128x128\"}},\r\n\"b\": {\"targets\": "
        "[\"re:.*\\\\.\\\\d+\\\\.(?:up|down)$\"], \"weights\": {\"type\": \"float\", \"num_bits\": 8, "
        "\"block_structure\": [96, 96]}}}, \"sparsity_config\": {\"format\": \"dense\"}}, \"x\": NaN}",
        "{\"quantization\": {\"quant_algo\": \"MIXED_PRECISION\", \"quantized_layers\": {\"up\": "
        "{\"quant_algo\": \"FP8_PB_WO\"}}, \"pre_quant_scale\": true, \"kv_cache_quant_algo\": \"FP8\"}}"};
    for (size_t i = 0; i < COUNT_OF(configs); i++)
        ADD_SEED({(uint8_t *)configs[i], strlen(configs[i])});
}

static void check_tile(const stored_settings *settings) {
    tiled_matrix matrix = {.layer = text_from("layers.3.up"), .sides = {192, 192}, .counts = {2, 2}};
    found_tile tile;
    if (hansa_find_tile(settings, &matrix, &tile) != HANSA_OK)
        return;
    assert_true(settings->tile_count > 0);
    assert_in_range(tile.sides[0], 96, 191);
    assert_in_range(tile.sides[1], 96, 191);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    json_t *config = NULL;
    if (hansa_json_read_document((hansa_text){(const char *)data, size}, &config) != HANSA_OK)
        return 0;
    assert_in_range(hansa_kind_of(config).row_count, 0, MOST_NESTED_TYPES);
    stored_settings settings = {0};
    if (hansa_read_config_settings(config, &settings) == HANSA_OK) {
        check_tile(&settings);
        hansa_remove_settings(config);
        stored_settings left = {0};
        assert_ok(hansa_read_config_settings(config, &left));
        assert_true(!left.programs && !left.tile_count);
    }
    assert_null(strpbrk(hansa_last_error(), "\033\n\r\b"));
    hansa_settings_free(&settings);
    json_decref(config);
    return 0;
}
