#include "convert/architectures.h"

#include "convert/architecture_rows.h"
#include "core/bytes.h"

static const architecture *find_row(const json_t *name) {
    for (size_t i = 0; json_is_string(name) && i < COUNT_OF(architecture_rows); i++)
        if (text_is(json_text(name), architecture_rows[i].name))
            return &architecture_rows[i];
    return NULL;
}

static void add_row(model_kind *kind, const architecture *row) {
    for (size_t i = 0; i < kind->row_count; i++)
        if (row && (kind->rows[i] == row || hansa_is_among(text_from(row->name), kind->rows[i]->parts)))
            return;
    if (row && kind->row_count < MOST_NESTED_TYPES)
        kind->rows[kind->row_count++] = row;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth of JSON is limited. */
static void add_rows(model_kind *kind, const json_t *config) {
    add_row(kind, find_row(json_object_get(config, "model_type")));
    kind->computes_in_16_bits |= text_ends_with(json_text(json_object_get(config, "dtype")), "float16") ||
                                 text_ends_with(json_text(json_object_get(config, "torch_dtype")), "float16");
    FOR_EACH_MEMBER (member, config)
        if (json_is_object(json_object_iter_value(member)))
            add_rows(kind, json_object_iter_value(member));
}

model_kind hansa_kind_of(const json_t *config) {
    const json_t *type = json_object_get(config, "model_type");
    const json_t *class_name = json_object_get(config, "_class_name");
    /* Some of diffusers' models have a setting of that name. */
    model_kind kind = {.has_model_type = json_is_string(type) && !class_name};
    add_row(&kind, find_row(class_name ? class_name : type));
    kind.has_own_row = kind.row_count > 0;
    add_rows(&kind, config);
    return kind;
}

bool hansa_any_row_lists(const model_kind *kind, size_t offset, hansa_text layer) {
    for (size_t i = 0; i < kind->row_count; i++)
        if (hansa_ends_as_any(layer, *(const char *const *)((const char *)kind->rows[i] + offset)))
            return true;
    return false;
}

bool hansa_is_common_linear(hansa_text layer) {
    return hansa_ends_as_any(layer, common_linear_layers);
}
