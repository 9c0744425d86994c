#include "convert/loaders.h"

#define REFUSE(call, format, ...)                                                                            \
    FAIL(HANSA_ERROR_UNSUPPORTED, format " (to write it anyway, use %s)", __VA_ARGS__,                       \
         hansa_option_name(call, "ignore_loader"))

static hansa_status check_format_is_loadable(const path_call *call, const hansa_scheme *scheme) {
    hansa_dtype dtype = scheme->dtype;
    bool is_known = dtype == HANSA_FLOAT8_E4M3FN ||
                    (scheme->scaling ? dtype == HANSA_FLOAT4_E2M1FN
                                     : dtype == HANSA_FLOAT8_E5M2 || hansa_dtype_bits(dtype) >= 16);
    if (is_known)
        return HANSA_OK;
    return REFUSE(call,
                  "the programs that load this model cannot read %s%s; they read bfloat16, float16, "
                  "float8_e4m3fn, mxfp8, mxfp4 and nvfp4",
                  scheme->scaling ? "scaled " : "", hansa_dtype_name(dtype));
}

static bool loader_applies_scales(const model_set *set, const model_part *part) {
    const model_folder *folder = part->folder;
    return !set->has_loader || (is_described(part) && folder->kind.has_model_type && !folder->is_in_pipeline);
}

static hansa_status check_part(const path_call *call, const hansa_scheme *scheme, const inventory *list) {
    if (scheme->scaling && list->is_from_comfy)
        return REFUSE(
            call,
            "this model is for %s, which would not read the scales that Hansa writes; cast to a plain type",
            "ComfyUI");
    if (scheme->scaling == HANSA_SCALING_NVFP4 && list->is_fragment)
        return REFUSE(call, "layers that must share a global scale may lie in %s; cast the whole folder",
                      "other shards");
    return HANSA_OK;
}

/* For compressed-tensors, transformers swaps such a model's stack of experts for a list. With any other
 * config it would pass over the list's tensors, and leave the stack random. */
static hansa_status check_experts_load(const path_call *call, const model_part *part) {
    const model_kind *kind = &part->folder->kind;
    if (!is_described(part) || !(part->list.settings->programs >> COMPRESSED_TENSORS & 1) ||
        !ROWS_LIST(kind, tiles_only, text_from("")))
        return HANSA_OK;
    FOR_EACH_WEIGHT (each, &part->list)
        if (hansa_experts_of(each->name).size && each->entry->rank == 2 &&
            text_ends_with(each->name, ".weight"))
            return REFUSE(
                call,
                "transformers would not load '%s', since it needs this model's plain experts in one tensor",
                SHOWN(each->name));
    return HANSA_OK;
}

/* Fails if no tensor is scaled, though one would have been but for a loader. */
static hansa_status check_any_is_scaled(const path_call *call, const model_set *set) {
    const model_part *part = NULL;
    const weight *example = NULL;
    for (const model_part *own = set->parts; own < set->parts + set->part_count; own++)
        FOR_EACH_WEIGHT (each, &own->list) {
            if (each->use == HOLDS_VALUES && each->outcome == HANSA_CONVERTED)
                return HANSA_OK;
            if (!example && (each->outcome == HANSA_KEPT_FOR_LOADER ||
                             (each->outcome == HANSA_KEPT_UNFIT && is_described(own)))) {
                part = own;
                example = each;
            }
        }
    if (!example)
        return HANSA_OK;
    if (!loader_applies_scales(set, part))
        return REFUSE(
            call, "%s would ignore the scales of '%s' and of every other layer; cast to a plain type",
            part->folder->plain_loader ? part->folder->plain_loader : "its loader", SHOWN(example->name));
    if (example->outcome == HANSA_KEPT_UNFIT)
        return REFUSE(call,
                      "no layer can be scaled: '%s' and others are not whole tiles or groups, which loaders "
                      "need; float8_e4m3fn with a scale for each channel suits any shape",
                      SHOWN(example->name));
    return REFUSE(call,
                  "transformers cannot load '%s', or any other layer of this model, in that format; try "
                  "float8_e4m3fn with a scale for each channel",
                  SHOWN(example->name));
}

/* As GPT-2 has, whose layers are transposed. */
static hansa_status check_has_linear_layers(const path_call *call, const model_set *set) {
    for (const model_part *part = set->parts; part < set->parts + set->part_count; part++)
        FOR_EACH_WEIGHT (each, &part->list)
            if (each->use == HOLDS_VALUES &&
                (each->outcome == HANSA_CONVERTED || each->outcome == HANSA_KEPT_ON_REQUEST))
                return HANSA_OK;
    return FAIL(HANSA_ERROR_UNSUPPORTED,
                "this model has no layer that its loader is known to apply scales to; give %s a plain type",
                hansa_option_name(call, "to"));
}

hansa_status hansa_decide_cast(const path_call *call, const cast_target *target,
                               const hansa_convert_options *options, model_set *set) {
    bool heeds_loader = !target->ignores_loader;
    if (set->has_loader && heeds_loader)
        TRY(check_format_is_loadable(call, &target->scheme));
    for (model_part *part = set->parts; part < set->parts + set->part_count; part++) {
        part->list.takes_as_stored = target->as_stored;
        TRY(hansa_take_inventory(&part->list));
        if (heeds_loader) {
            TRY(check_part(call, &target->scheme, &part->list));
            TRY(check_experts_load(call, part));
        }
        layer_policy policy = {&part->folder->kind, is_described(part),
                               heeds_loader && !loader_applies_scales(set, part), !heeds_loader};
        TRY(hansa_choose_outcomes(&part->list, &policy, options));
    }
    if (!target->scheme.scaling || !heeds_loader)
        return HANSA_OK;
    TRY(check_any_is_scaled(call, set));
    return set->has_loader ? check_has_linear_layers(call, set) : HANSA_OK;
}

/* A vector is let through, since real models have biases that are next to nothing. */
hansa_status hansa_check_not_wiped_out(const path_call *call, const cast_target *target, const model_set *set,
                                       const hansa_conversion *result) {
    if (!set->has_loader || target->ignores_loader || result->rank < 2 ||
        result->underflowed <= result->count / 2 || !(result->noise > result->signal / 4))
        return HANSA_OK;
    return REFUSE(
        call,
        "tensor '%s': most of its values would become zero in %s; use scales, or leave it as it is with %s",
        hansa_printable_text(result->name, result->name_size).text, hansa_dtype_name(target->scheme.dtype),
        hansa_option_name(call, "keep"));
}
