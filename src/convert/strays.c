#include "convert/strays.h"

#include "convert/bare_codes.h"
#include "convert/layers.h"

#define SCALE_WORDS "scal zero absmax amax codebook quant smooth offset"
/* Parameters that plain models have beside a weight. */
#define PLAIN_WORDS "bias logit_scale layer_scale scale_shift"

/* Tensors that may hold codes, by their own names and by those of their layers. */
typedef struct code_tables {
    const inventory *list;
    name_table by_name, by_layer;
} code_tables;

static bool is_integer(const weight *tensor) {
    return (tensor->type->kind == KIND_SIGNED || tensor->type->kind == KIND_UNSIGNED) &&
           tensor->type->bits <= 32;
}

static bool is_bare_matrix(const weight *tensor) {
    return !tensor->form && is_narrow_float(tensor->type) && tensor->entry->rank >= 2;
}

static bool is_bare_vector(const weight *tensor) {
    return !tensor->form && is_narrow_float(tensor->type) && tensor->entry->rank == 1;
}

static bool may_hold_codes(const weight *tensor) {
    return tensor->form || is_bare_matrix(tensor) || is_bare_vector(tensor) ||
           (is_integer(tensor) && tensor->entry->rank >= 2 &&
            !hansa_contains_any(hansa_last_part(tensor->name), "bias index ids mask"));
}

/* Whether it is what its layer consists of, so that all else in the layer may bear on it. */
static bool rules_its_layer(const weight *tensor) {
    return hansa_is_among(hansa_last_part(tensor->name), "weight weight_packed qweight codes B");
}

static bool looks_like_a_scale(const weight *tensor) {
    return hansa_contains_any(hansa_last_part(tensor->name), SCALE_WORDS);
}

static bool is_harmless_beside(const weight *tensor, const weight *owner) {
    hansa_text last = hansa_last_part(tensor->name);
    if (tensor == owner || text_is(last, "weight") || hansa_contains_any(last, PLAIN_WORDS))
        return true;
    if (owner->form && text_is(last, "scale") && tensor->entry->rank < 2)
        return true;
    /* A plain cast gives every float one type, and leaves counters alone. */
    if (is_bare_matrix(owner) && tensor->type == owner->type)
        return true;
    if (is_bare_vector(owner))
        return tensor->type == owner->type || !looks_like_a_scale(tensor);
    return tensor->type->kind != KIND_FLOAT && !looks_like_a_scale(tensor) &&
           (is_integer(owner) || !is_integer(tensor));
}

static const weight *look_up(const code_tables *tables, const name_table *table, hansa_text key) {
    size_t number = 0;
    return hansa_find_number(table, key, &number) ? &tables->list->weights[number] : NULL;
}

/* The codes whose values this tensor may change: its name extends theirs, or it lies in their layer. */
static const weight *find_owner(const code_tables *tables, const weight *tensor) {
    enum { MOST_CUTS = 8 };
    const weight *owner = look_up(tables, &tables->by_layer, hansa_layer_of(tensor->name));
    if (owner && (rules_its_layer(owner) || looks_like_a_scale(tensor)) && !is_harmless_beside(tensor, owner))
        return owner;
    hansa_text start = tensor->name;
    for (int cuts = 0; start.size && cuts < MOST_CUTS;) {
        char cut = start.data[--start.size];
        if (cut != '.' && cut != '_')
            continue;
        cuts++;
        owner = look_up(tables, &tables->by_name, start);
        if (owner && (!is_integer(owner) || rules_its_layer(owner) || looks_like_a_scale(tensor)) &&
            !is_harmless_beside(tensor, owner))
            return owner;
        owner = cut == '.' ? look_up(tables, &tables->by_layer, start) : NULL;
        if (owner && rules_its_layer(owner) && !is_harmless_beside(tensor, owner))
            return owner;
    }
    return NULL;
}

static hansa_status refuse_neighbour(const weight *tensor, const weight *owner) {
    if (owner->form)
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "it may change the scaled weight '%s', and Hansa cannot tell how", SHOWN(owner->name));
    return FAIL(HANSA_ERROR_UNSUPPORTED,
                "it looks like a scale of the %s '%s', in no scaled format that Hansa knows%s",
                owner->type->name, SHOWN(owner->name),
                owner->type->code == HANSA_UINT8 && tensor->type->code == HANSA_FLOAT32
                    ? "; for HiFloat8, cast the folder with its config.json"
                    : "");
}

static bool has_quantised_name(const weight *tensor) {
    hansa_text last = hansa_last_part(tensor->name);
    bool is_bytes = tensor->type->code == HANSA_UINT8 && tensor->entry->rank >= 3;
    return hansa_is_among(last, QUANTISED_NAMES) || text_ends_with(last, "_scale_inv") ||
           text_ends_with(last, "_proj_scale") ||
           hansa_is_among(hansa_last_part(hansa_layer_of(tensor->name)), QUANTISER_NAMES) ||
           (is_bytes && (text_ends_with(last, "blocks") || text_ends_with(last, "scales")));
}

static hansa_status check_metadata(const model_file *file) {
    FOR_EACH_MEMBER (member, file->metadata)
        if (hansa_contains_any(member_key(member), "scale quantization"))
            return FAIL(HANSA_ERROR_UNSUPPORTED,
                        "it has no scales, unless they are in the metadata '%s', which Hansa cannot read",
                        SHOWN(member_key(member)));
    return HANSA_OK;
}

/* ComfyUI takes a layer that it has not marked as it is. */
static bool should_have_scales(const inventory *list, const weight *tensor) {
    return !list->is_from_comfy &&
           (hansa_is_linear_by_name(tensor->name) ||
            (hansa_experts_of(tensor->name).size && !text_ends_with(tensor->name, "bias")));
}

/* Cast as it is, a weight that lacks its scales would be hundreds of times too large. */
static hansa_status check_bare(const inventory *list, const weight *tensor) {
    if (list->is_fragment)
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "it has no scales in this shard, and they may lie in another; cast the folder");
    if (should_have_scales(list, tensor) && (tensor->file->has_scaled || list->is_said_to_be_scaled))
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "it has no scales, though the model is scaled; if this is a shard, cast its folder");
    return HANSA_OK;
}

static hansa_status check_tensor(const code_tables *tables, const weight *tensor) {
    const weight *owner = find_owner(tables, tensor);
    if (owner)
        return refuse_neighbour(tensor, owner);
    if (hansa_is_among(hansa_last_part(tensor->name), "qweight qzeros"))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "integer formats such as GPTQ and AWQ cannot be dequantised");
    if (has_quantised_name(tensor))
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "it is part of a scaled weight whose other parts are missing, or "
                    "of an unknown kind; if this is a shard, cast its folder");
    return HANSA_OK;
}

static bool is_unscaled(const weight *tensor) {
    return tensor->use == HOLDS_VALUES && !tensor->form;
}

static hansa_status blame(const inventory *list, hansa_status status, const weight *tensor) {
    return hansa_blame_weight(hansa_offer_override(list, status), tensor);
}

/* A plain cast narrows vectors too, which no scaled format does. */
static bool has_narrow_vector(const model_file *file) {
    for (const weight *each = file->first; each < file->end; each++)
        if (is_unscaled(each) && is_bare_vector(each))
            return true;
    return false;
}

static hansa_status check_bare_matrices(const inventory *list, const model_file *file) {
    bool is_first = true;
    bool is_plain_cast = has_narrow_vector(file);
    for (const weight *each = file->first; each < file->end; each++) {
        if (!is_unscaled(each) || !is_bare_matrix(each))
            continue;
        TRY(blame(list, check_bare(list, each), each));
        if (is_first)
            TRY(blame(list, check_metadata(file), each));
        is_first = false;
        if (!is_plain_cast && should_have_scales(list, each))
            TRY(hansa_blame_weight(hansa_check_not_codes(list, each), each));
    }
    return HANSA_OK;
}

static hansa_status check_all(const code_tables *tables) {
    const inventory *list = tables->list;
    FOR_EACH_WEIGHT (each, list)
        if (is_unscaled(each))
            TRY(blame(list, check_tensor(tables, each), each));
    for (size_t i = 0; i < list->file_count; i++)
        TRY(check_bare_matrices(list, &list->files[i]));
    return HANSA_OK;
}

static hansa_status fill_tables(code_tables *tables) {
    FOR_EACH_WEIGHT (each, tables->list) {
        if (each->use != HOLDS_VALUES || !may_hold_codes(each))
            continue;
        size_t number = (size_t)(each - tables->list->weights);
        TRY(hansa_note_number(&tables->by_name, each->name, number));
        bool is_first = !table_has(&tables->by_layer, hansa_layer_of(each->name));
        if (rules_its_layer(each) || (is_first && !is_bare_vector(each)))
            TRY(hansa_note_number(&tables->by_layer, hansa_layer_of(each->name), number));
    }
    return HANSA_OK;
}

hansa_status hansa_refuse_strays(const inventory *list) {
    code_tables tables = {.list = list};
    hansa_status status = fill_tables(&tables);
    if (status == HANSA_OK)
        status = check_all(&tables);
    hansa_table_free(&tables.by_name);
    hansa_table_free(&tables.by_layer);
    return status;
}
