#include "convert/layers.h"

#include "convert/rows.h"
#include "core/bytes.h"

#include <assert.h>

/* Layers of one parent that vLLM 0.36 or SGLang 1.0 load into one matrix, in some architecture. */
static const char *const fused_families[] = {
    ("q_proj k_proj v_proj q_a_proj kv_a_proj_with_mqa g_proj b_proj f_proj f_a_proj g_a_proj "
     "output_gate_proj"),
    "gate_proj up_proj",
    "w1 w3",
    "q k v",
    "query key value",
    "wq wk wv weights_proj",
    "to_q to_k to_v",
    "linear_q linear_k linear_v",
    "key_proj value_proj",
    "wq_a wkv wgate",
    "wq_du wk_dv wv_dv wr_du",
    "wi_0 wi_1",
    "fc1 fc3",
    "c_fc_0 c_fc_1",
    "in_proj_qkv in_proj_z",
    "in_proj_a in_proj_b",
    "f_b_proj g_b_proj",
    "index_q_proj index_k_proj index_v_proj",
};

/* A router's bias is large and its values close, so rounding it changes which experts are chosen. */
#define ALWAYS_FLOAT32 "e_score_correction_bias expert_bias"

typedef struct layer_choice {
    const layer_policy *policy;
    const hansa_convert_options *options;
    quant_scheme quant;      /* if there is a scheme */
    bool fits_a_loader;      /* the limits of loaders hold */
    bool has_chosen_float32; /* the model is a 16-bit one, so that its float32 tensors are so on purpose */
} layer_choice;

bool hansa_is_linear_by_name(hansa_text name) {
    if (!text_is(hansa_last_part(name), "weight") || name.size > LONGEST_LAYER_NAME)
        return false;
    hansa_text layer = hansa_layer_of(name);
    bool is_in_a_stack = hansa_is_in_stack(name);
    /* One of a list goes by the list's name. */
    layer = hansa_is_number(hansa_last_part(layer)) ? hansa_layer_of(layer) : layer;
    hansa_text last = hansa_last_part(layer);
    FOR_EACH_WORD (ending,
                   "_emb _head _heads _token _tokens _bias .gate .gate.wg expert_gate classifier.out_proj")
        if (layer.size >= ending.size && same_text(text_after(layer, layer.size - ending.size), ending))
            return false;
    return !hansa_contains_any(last, "embed norm") && !hansa_contains_any(layer, "router") &&
           (is_in_a_stack ||
            !hansa_is_among(last, "wte wpe shared emb head output classifier score decoder fc "
                                  "proj_out vocab_projector qa_outputs"));
}

static bool is_linear(const layer_choice *choice, const weight *tensor) {
    const model_kind *kind = choice->policy->kind;
    hansa_text layer = hansa_layer_of(tensor->name);
    if (tensor->entry->rank != 2 || !hansa_is_linear_by_name(tensor->name))
        return false;
    if (!choice->policy->gets_config || !kind->has_model_type)
        return true;
    /* What lies outside the stacks differs with the class that loads the model, and is small. */
    return hansa_is_in_stack(layer) && (hansa_is_common_linear(layer) || ROWS_LIST(kind, linear, layer)) &&
           !ROWS_LIST(kind, never, layer) && !ROWS_LIST(kind, unstored, layer);
}

static bool stays_float32(const layer_choice *choice, const weight *tensor) {
    const hansa_convert_options *options = choice->options;
    if (tensor->entry->dtype != HANSA_FLOAT32 || (!options->scheme && hansa_dtype_bits(options->dtype) >= 32))
        return false;
    /* A piece may ask for the start or the end of a part. */
    char dotted[LONGEST_LAYER_NAME + 2] = ".";
    hansa_text name = {dotted, min_u64(tensor->name.size, LONGEST_LAYER_NAME) + 2};
    ((char *)memcpy(dotted + 1, tensor->name.data, name.size - 2))[name.size - 2] = '.';
    bool stays = choice->has_chosen_float32 || hansa_contains_any(name, ALWAYS_FLOAT32);
    const model_kind *kind = choice->policy->kind;
    for (size_t i = 0; i < kind->row_count; i++)
        stays |= hansa_contains_any(name, kind->rows[i]->float32) ||
                 (!options->scheme && options->dtype != HANSA_BFLOAT16 &&
                  hansa_contains_any(name, kind->rows[i]->float32_beside_float16));
    return stays;
}

static bool shape_suits(const layer_choice *choice, const tensor_view *view) {
    const quant_scheme *quant = &choice->quant;
    int64_t row_length = view_row_length(view);
    if (choice->options->scheme)
        return view->count && row_length <= LARGEST_SLAB / (quant->group_rows ? quant->group_rows : 1) &&
               (has_float_scales(quant) || row_length % quant->group_columns == 0);
    const dtype_info *type = hansa_dtype_info(choice->options->dtype);
    return (type->safetensors_name ? view->count : row_length) % 8 * type->bits % 8 == 0;
}

/* transformers takes the size of tiles from their count, so only a lone one may be smaller. Where matrices
 * are joined, so are their scales, and each must have whole tiles. */
static bool has_loadable_tiles(const weight *tensor, const tensor_view *view) {
    bool is_joined = tensor->next_fused || hansa_experts_of(tensor->name).size;
    for (int side = 0; side < 2; side++)
        if (view->shape[side] % DEFAULT_TILE && (view->shape[side] > DEFAULT_TILE || (is_joined && !side)))
            return false;
    return true;
}

static bool is_for_transformers(const layer_choice *choice) {
    return choice->fits_a_loader && choice->policy->kind->has_model_type;
}

static bool transformers_unscales(const layer_choice *choice, hansa_text layer) {
    const quant_scheme *quant = &choice->quant;
    const model_kind *kind = choice->policy->kind;
    assert(quant->type);
    if ((kind->has_own_row && kind->rows[0]->unchecked) || ROWS_LIST(kind, unloadable, layer))
        return false;
    if (quant->scaling == HANSA_SCALING_BLOCK)
        return !ROWS_LIST(kind, direct, layer);
    /* It merges experts while it loads them, drops their global scales, and fails on those of MXFP8. vLLM has
     * no usual kernel for experts with one scale each and none stored for their inputs. */
    bool is_packed = quant->type->bits < 8;
    if (hansa_experts_of(layer).size && quant->scaling != HANSA_SCALING_CHANNEL &&
        !(quant->scaling == HANSA_SCALING_MX && is_packed))
        return false;
    return !ROWS_LIST(kind, tiles_only, layer) && !(is_packed && ROWS_LIST(kind, unpacked, layer));
}

static hansa_outcome choose_outcome(const layer_choice *choice, const weight *tensor,
                                    const tensor_view *view) {
    const hansa_convert_options *options = choice->options;
    if (tensor->type->kind != KIND_FLOAT || (tensor->type->code == HANSA_HIFLOAT4 && !tensor->form))
        return HANSA_KEPT_NOT_FLOAT;
    hansa_conversion facts = hansa_weight_facts(tensor, view);
    if (options->keep && options->keep(options->user, &facts))
        return HANSA_KEPT_ON_REQUEST;
    if (stays_float32(choice, tensor))
        return HANSA_KEPT_FLOAT32;
    if (!options->scheme)
        return shape_suits(choice, view) ? HANSA_CONVERTED : HANSA_KEPT_UNFIT;
    if (!is_linear(choice, tensor))
        return view->rank == 3 && hansa_experts_of(tensor->name).size ? HANSA_KEPT_UNFIT
                                                                      : HANSA_KEPT_NOT_LINEAR;
    if (choice->policy->takes_no_scales)
        return HANSA_KEPT_FOR_LOADER;
    bool needs_whole_tiles = choice->fits_a_loader && choice->quant.scaling == HANSA_SCALING_BLOCK;
    if ((!tensor->form && tensor->type->bits < 8) || !shape_suits(choice, view) ||
        (needs_whole_tiles && !has_loadable_tiles(tensor, view)))
        return HANSA_KEPT_UNFIT;
    return is_for_transformers(choice) && !transformers_unscales(choice, hansa_layer_of(tensor->name))
               ? HANSA_KEPT_FOR_LOADER
               : HANSA_CONVERTED;
}

static bool is_matrix(const weight *tensor) {
    return tensor->use == HOLDS_VALUES && tensor->entry->rank == 2 &&
           text_is(hansa_last_part(tensor->name), "weight");
}

static void join(weight *member, weight *added) {
    added->next_fused = member->next_fused ? member->next_fused : member;
    member->next_fused = added;
}

static hansa_status link_family(inventory *list, const char *family, name_table *by_parent) {
    size_t first = 0;
    FOR_EACH_WEIGHT (each, list) {
        hansa_text layer = hansa_layer_of(each->name);
        if (!is_matrix(each) || !hansa_is_among(hansa_last_part(layer), family))
            continue;
        if (hansa_find_number(by_parent, hansa_layer_of(layer), &first))
            join(&list->weights[first], each);
        else
            TRY(hansa_note_number(by_parent, hansa_layer_of(layer), (size_t)(each - list->weights)));
    }
    /* The first Qwen has no w3, and joins w1 with w2. */
    FOR_EACH_WEIGHT (each, list)
        if (hansa_is_among(text_from("w1"), family) && is_matrix(each) &&
            text_ends_with(each->name, ".w2.weight") &&
            hansa_find_number(by_parent, text_without(each->name, ".w2.weight"), &first) &&
            !list->weights[first].next_fused)
            join(&list->weights[first], each);
    return HANSA_OK;
}

static hansa_status link_fused(inventory *list) {
    for (size_t i = 0; i < COUNT_OF(fused_families); i++) {
        name_table by_parent = {0};
        hansa_status status = link_family(list, fused_families[i], &by_parent);
        hansa_table_free(&by_parent);
        TRY(status);
    }
    return HANSA_OK;
}

/* A loader has one format for layers that it joins, and one for all the experts of a block. For 4 bits,
 * transformers has one for all the experts of the model. */
static hansa_status keep_together(const layer_choice *choice, inventory *list, name_table *kept_experts) {
    FOR_EACH_WEIGHT (each, list) {
        if (!is_matrix(each) || each->outcome == HANSA_CONVERTED || each->outcome == HANSA_KEPT_FUSED)
            continue;
        for (weight *next = each->next_fused; next && next->outcome == HANSA_CONVERTED;
             next = next->next_fused)
            next->outcome = HANSA_KEPT_FUSED;
        if (hansa_experts_of(each->name).size)
            TRY(hansa_note_number(kept_experts, hansa_experts_of(each->name), 0));
    }
    bool keeps_all =
        json_object_size(kept_experts->values) && is_for_transformers(choice) && choice->quant.type->bits < 8;
    FOR_EACH_WEIGHT (each, list) {
        hansa_text experts = hansa_experts_of(each->name);
        if (is_matrix(each) && each->outcome == HANSA_CONVERTED && experts.size &&
            (keeps_all || table_has(kept_experts, experts)))
            each->outcome = HANSA_KEPT_FUSED;
    }
    return HANSA_OK;
}

/* A config may say 16 bits of a model that is all float32. */
static bool is_mostly_narrower_than_float32(const inventory *list) {
    double balance = 0;
    FOR_EACH_WEIGHT (each, list)
        if (each->use == HOLDS_VALUES && each->type->kind == KIND_FLOAT)
            balance += (double)hansa_entry_element_count(each->entry) * (each->type->bits < 32 ? 1 : -1);
    return balance > 0;
}

hansa_status hansa_choose_outcomes(inventory *list, const layer_policy *policy,
                                   const hansa_convert_options *options) {
    layer_choice choice = {policy, options, .fits_a_loader = policy->gets_config && !policy->ignores_loader,
                           .has_chosen_float32 =
                               policy->kind->computes_in_16_bits && is_mostly_narrower_than_float32(list)};
    if (options->scheme) {
        TRY(hansa_scheme_import(options->scheme, &choice.quant));
        TRY(link_fused(list));
    }
    FOR_EACH_WEIGHT (each, list) {
        if (each->use != HOLDS_VALUES)
            continue;
        tensor_view view;
        TRY(hansa_weight_view(each, &view));
        hansa_reshape_as_plain(each, &view);
        each->outcome = choose_outcome(&choice, each, &view);
    }
    if (!options->scheme || !policy->gets_config)
        return HANSA_OK;
    name_table kept_experts = {0};
    hansa_status status = keep_together(&choice, list, &kept_experts);
    hansa_table_free(&kept_experts);
    return status;
}
