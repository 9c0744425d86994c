#include "convert/settings.h"

#include "convert/tiles.h"
#include "core/bytes.h"

#include <stdlib.h>
#include <strings.h>

bool hansa_is_empty_setting(const json_t *value) {
    return !value || json_is_null(value) || json_is_false(value) ||
           (json_is_object(value) && !json_object_size(value)) ||
           (json_is_array(value) && !json_array_size(value));
}

/* A document carries a real number as a NUL and its spelling. */
static hansa_text spelling_of(const json_t *value) {
    hansa_text text = json_text(value);
    return text.size && !text.data[0] ? text_after(text, 1) : text;
}

static hansa_status refuse(hansa_text key, const json_t *value) {
    if (json_is_string(value))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "the quantisation setting '%s' is '%s', which Hansa cannot undo",
                    SHOWN(key), SHOWN(spelling_of(value)));
    return FAIL(HANSA_ERROR_UNSUPPORTED,
                "Hansa does not understand the quantisation setting '%s', and so cannot undo it", SHOWN(key));
}

#define REFUSE(object, key) refuse(text_from(key), json_object_get(object, key))

/* Python takes 96.0 for 96, and some loaders "96" too. Gives 0 for anything but a positive whole number. */
static int32_t length_of(const json_t *value) {
    double number = json_number_value(value);
    hansa_text fraction = spelling_of(value);
    hansa_text whole;
    if (fraction.size < 20 && hansa_take_piece(&fraction, '.', &whole) && hansa_is_number(whole) &&
        strspn(fraction.data, "0") == fraction.size)
        number = (double)strtoull(whole.data, NULL, 10);
    return number >= 1 && number <= INT32_MAX && number == (int32_t)number ? (int32_t)number : 0;
}

static hansa_status check_keys(const json_t *object, const char *known) {
    FOR_EACH_MEMBER (member, object) {
        const json_t *value = json_object_iter_value(member);
        if (!hansa_is_among(member_key(member), known) && !text_is(member_key(member), "quant_method") &&
            !hansa_is_empty_setting(value))
            return refuse(member_key(member), value);
    }
    return HANSA_OK;
}

/* Loaders fold the case of such words. */
static bool is_any(const json_t *text, const char *words) {
    hansa_text value = json_text(text);
    FOR_EACH_WORD (word, words)
        if (word.size == value.size && strncasecmp(word.data, value.data, word.size) == 0)
            return true;
    return false;
}

static bool says_any(const json_t *object, const char *key, const char *words) {
    return is_any(json_object_get(object, key), words);
}

static bool is_name_of(const json_t *text, const settings_form *form) {
    return is_any(text, form->name) || is_any(text, form->other_names);
}

static hansa_status check_words(const json_t *object) {
    static const struct {
        const char *key, *words;
    } choices[] = {
        {"fmt", "e4m3 e5m2 float8_e4m3fn"},
        {"scale_fmt", "float ue8m0"},
        {"expert_dtype", "fp8"},
        {"format", "dense float-quantized naive-quantized mixed-precision mxfp8-quantized "
                   "mxfp4-pack-quantized nvfp4-pack-quantized"},
        {"type", "float"},
        {"strategy", "tensor channel block group tensor_group"},
        {"actorder", "weight static"},
        {"quant_algo", "FP8 FP8_PER_CHANNEL_PER_TOKEN FP8_PB_WO FP8_BLOCK_SCALES W8A16_FP8 MXFP8 NVFP4 "
                       "NVFP4_AWQ W4A16_NVFP4 MIXED_PRECISION"},
    };
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (!hansa_is_empty_setting(json_object_get(object, choices[i].key)) &&
            !says_any(object, choices[i].key, choices[i].words))
            return REFUSE(object, choices[i].key);
    return HANSA_OK;
}

static hansa_status read_tile(const json_t *object, const char *key, const json_t *targets,
                              stored_settings *settings) {
    const json_t *sides = json_object_get(object, key);
    if (!sides || json_is_null(sides))
        return HANSA_OK;
    int32_t rows = json_array_size(sides) == 2 ? length_of(json_array_get(sides, 0)) : 0;
    int32_t columns = length_of(json_array_get(sides, 1));
    /* compressed-tensors once wrote it so. */
    hansa_text text = json_text(sides);
    char end = 0;
    if (text.size < 20 && strspn(text.data, "0123456789x") == text.size && text.size) {
        char *middle = NULL;
        char *last = NULL;
        rows = (int32_t)min_u64(strtoull(text.data, &middle, 10), INT32_MAX);
        columns = *middle ? (int32_t)min_u64(strtoull(middle + 1, &last, 10), INT32_MAX) : 0;
        end = *(last ? last : middle);
    }
    return rows && columns && !end ? hansa_state_tile(settings, rows, columns, targets) : REFUSE(object, key);
}

static hansa_status read_group(const json_t *group, stored_settings *settings) {
    const json_t *weights = json_object_get(group, "weights");
    const json_t *targets = json_object_get(group, "targets");
    TRY(check_keys(group, "targets weights input_activations output_activations format"));
    TRY(check_words(group));
    if (hansa_is_empty_setting(weights))
        return HANSA_OK;
    /* Left out, it means integers. */
    if (!json_is_string(json_object_get(weights, "type")))
        return REFUSE(group, "weights");
    TRY(check_words(weights));
    TRY(check_keys(weights, "num_bits type symmetric strategy group_size block_structure dynamic actorder "
                            "scale_dtype zp_dtype observer observer_kwargs"));
    if (json_is_false(json_object_get(weights, "symmetric")))
        return REFUSE(weights, "symmetric");
    const json_t *stated_bits = json_object_get(weights, "num_bits");
    int32_t bits = stated_bits ? length_of(stated_bits) : 8;
    if (bits != 8)
        return bits == 4 ? HANSA_OK : REFUSE(weights, "num_bits");
    /* Ascend's tools describe HiFloat8 so. */
    settings->bytes_are_hifloat8 = true;
    const json_t *group_size = json_object_get(weights, "group_size");
    if (length_of(group_size))
        return hansa_state_tile(settings, 1, length_of(group_size), targets);
    if (!hansa_is_empty_setting(group_size) && json_integer_value(group_size) != -1)
        return REFUSE(weights, "group_size");
    return read_tile(weights, "block_structure", targets, settings);
}

static hansa_status read_groups(const json_t *object, stored_settings *settings) {
    const json_t *groups = json_object_get(object, "config_groups");
    if (!json_is_object(groups) && !hansa_is_empty_setting(groups))
        return REFUSE(object, "config_groups");
    FOR_EACH_MEMBER (member, groups) {
        const json_t *group = json_object_iter_value(member);
        TRY(json_is_object(group) ? read_group(group, settings) : refuse(member_key(member), group));
    }
    return HANSA_OK;
}

static hansa_status read_algorithm(const json_t *object, stored_settings *settings) {
    TRY(check_words(object));
    settings->has_smoothing |= says_any(object, "quant_algo", "NVFP4_AWQ") ||
                               !hansa_is_empty_setting(json_object_get(object, "pre_quant_scale"));
    return says_any(object, "quant_algo", "FP8_PB_WO FP8_BLOCK_SCALES")
               ? hansa_state_tile(settings, DEFAULT_TILE, DEFAULT_TILE, NULL)
               : HANSA_OK;
}

/* ModelOpt's settings also have the key that tells those of compressed-tensors, so later rows come first. */
static program program_of(const json_t *object) {
    const json_t *method = json_object_get(object, "quant_method");
    for (program each = PROGRAM_COUNT; each-- > 0;) {
        const settings_form *form = &hansa_settings_forms[each];
        if (method ? is_name_of(method, form)
                   : form->telling_key && json_object_get(object, form->telling_key))
            return each;
    }
    return PROGRAM_COUNT;
}

hansa_status hansa_read_settings(const json_t *object, stored_settings *settings) {
    /* ModelOpt's side file has them one level down. */
    if (json_is_object(json_object_get(object, "quantization"))) {
        TRY(check_keys(object, "quantization producer"));
        object = json_object_get(object, "quantization");
    }
    if (!json_object_size(object))
        return HANSA_OK;
    program found = program_of(object);
    if (found == PROGRAM_COUNT)
        return json_object_get(object, "quant_method")
                   ? REFUSE(object, "quant_method")
                   : refuse(member_key(json_object_iter((json_t *)object)), NULL);
    TRY(read_algorithm(object, settings));
    TRY(check_keys(object, hansa_settings_forms[found].keys));
    const json_t *sparsity = json_object_get(object, "sparsity_config");
    if (!hansa_is_empty_setting(sparsity) && !says_any(sparsity, "format", "dense"))
        return REFUSE(object, "sparsity_config");
    FOR_EACH_MEMBER (layer, json_object_get(object, "quantized_layers"))
        TRY(read_algorithm(json_object_iter_value(layer), settings));
    settings->programs |= 1U << found;
    settings->bytes_are_hifloat8 |= found == ASCEND;
    settings->scales_are_exponents |= says_any(object, "scale_fmt", "ue8m0");
    settings->scales_caches |= !hansa_is_empty_setting(json_object_get(object, "kv_cache_scheme")) ||
                               !hansa_is_empty_setting(json_object_get(object, "kv_cache_quant_algo"));
    if (found == HANSA && says_any(object, "scaling", "block"))
        TRY(hansa_state_tile(settings, DEFAULT_TILE, DEFAULT_TILE, NULL));
    TRY(read_tile(object, "weight_block_size", NULL, settings));
    return read_groups(object, settings);
}

/* Some models have a plain setting called "quantization", and some a "compression_config" of their own. */
static bool holds_settings(hansa_text key, const json_t *value) {
    if (text_is(key, SETTINGS_KEY))
        return !json_is_null(value);
    bool is_telling = false;
    FOR_EACH_MEMBER (member, value)
        is_telling |=
            hansa_is_among(member_key(member), "quant_method quant_algo config_groups sparsity_config bits");
    return is_telling && hansa_is_among(key, SETTINGS_KEYS);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth of JSON is limited. */
hansa_status hansa_read_config_settings(const json_t *config, stored_settings *settings) {
    FOR_EACH_MEMBER (member, config) {
        const json_t *value = json_object_iter_value(member);
        if (!holds_settings(member_key(member), value))
            TRY(hansa_read_config_settings(value, settings));
        else if (json_is_object(value))
            TRY(hansa_read_settings(value, settings));
        else if (!hansa_is_empty_setting(value))
            return refuse(member_key(member), value);
    }
    for (size_t i = 0; i < json_array_size(config); i++)
        TRY(hansa_read_config_settings(json_array_get(config, i), settings));
    return HANSA_OK;
}

/* Returns whether it removed any. */
static bool remove_members(json_t *object, bool (*is_removed)(hansa_text key, const json_t *value)) {
    size_t size = json_object_size(object);
    for (void *member = json_object_iter(object), *next = NULL; member; member = next) {
        next = json_object_iter_next(object, member);
        if (is_removed(member_key(member), json_object_iter_value(member)))
            json_object_del(object, json_object_iter_key(member));
    }
    return json_object_size(object) < size;
}

static bool names_a_method(hansa_text key, const json_t *value) {
    bool is_known = false;
    for (program each = 0; each < PROGRAM_COUNT; each++)
        is_known |= is_name_of(value, &hansa_settings_forms[each]);
    return is_known && hansa_is_among(key, METHOD_KEYS);
}

void hansa_remove_method_names(json_t *object) {
    remove_members(object, names_a_method);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth of JSON is limited. */
void hansa_remove_settings(json_t *config) {
    if (remove_members(config, holds_settings)) {
        json_object_del(config, OLD_TYPE_KEY);
        hansa_remove_method_names(config);
    }
    for (size_t i = 0; i < json_array_size(config); i++)
        hansa_remove_settings(json_array_get(config, i));
    FOR_EACH_MEMBER (member, config)
        hansa_remove_settings(json_object_iter_value(member));
}

bool hansa_is_side_file(const stored_settings *settings, const char *name) {
    bool found = hansa_is_among(text_from(name), SETTINGS_FILES);
    for (program each = 0; each < PROGRAM_COUNT; each++)
        found |= (settings->programs >> each & 1) &&
                 hansa_is_among(text_from(name), hansa_settings_forms[each].side_files);
    return found;
}

void hansa_settings_free(stored_settings *settings) {
    for (stated_tile *tile = settings->tiles; tile < settings->tiles + settings->tile_count; tile++) {
        for (size_t i = 0; i < tile->pattern_count; i++)
            os_free_pattern(&tile->patterns[i]);
        free(tile->patterns);
        hansa_table_free(&tile->names);
    }
    settings->tile_count = 0;
}
