#include "convert/ignore_list.h"

enum kept_trait {
    IS_EXPERTS = 1 << 0,
    IS_ONE_EXPERT = 1 << 1,
    /* Loaders take a name for every layer that it ends or starts. */
    ENDS_A_SCALED = 1 << 2,
    STARTS_A_SCALED = 1 << 3
};

typedef struct ignore_job {
    const model_kind *kind;
    program reader;
    name_table kept;          /* each name's traits. None holds a NUL, so the keys are the names */
    name_table scaled_shapes; /* the scaled layers' names, with # for their numbers */
    name_table entries;       /* as a set */
    bool scales_experts, scales_outside_stacks;
    buffer text;
    bool has_failed; /* to grow the text */
} ignore_job;

static void put(ignore_job *job, hansa_text text) {
    job->has_failed |= hansa_buffer_append(&job->text, text.data, text.size) != HANSA_OK;
}

static void put_code(ignore_job *job, const char *code) {
    put(job, text_from(code));
}

/* transformers applies its renamings to the entries of an FP8 list, patterns included. An empty first choice
 * takes any prefix that they add. */
static void begin_pattern(ignore_job *job) {
    put_code(job, job->reader == DEEPSEEK_FP8 ? "^$|" : "re:");
}

/* Nor do those renamings find a word whose first letter is in brackets. */
static void put_literal(ignore_job *job, hansa_text text) {
    for (size_t i = 0; i < text.size; i++) {
        char next = text.data[i];
        bool is_hidden =
            job->reader == DEEPSEEK_FP8 && (!i || text.data[i - 1] == '.') && next >= 'a' && next <= 'z';
        put_code(job, is_hidden ? "[" : strchr("\\.^$*+?()[]{}|", next) ? "\\" : "");
        put(job, (hansa_text){&next, 1});
        put_code(job, is_hidden ? "]" : "");
    }
}

/* Takes the text that was put. */
static hansa_status take_text(ignore_job *job, hansa_text *text) {
    *text = (hansa_text){job->text.size ? (const char *)job->text.data : "", job->text.size};
    job->text.size = 0;
    return job->has_failed ? FAIL_MEMORY("the config") : HANSA_OK;
}

static hansa_status shape_of(ignore_job *job, hansa_text name, hansa_text *shape) {
    for (hansa_text part; hansa_take_piece(&name, '.', &part); put_code(job, "."))
        put(job, hansa_is_number(part) ? text_from("#") : part);
    return take_text(job, shape);
}

static bool starts_with_parts(hansa_text name, hansa_text start) {
    return text_starts_with(name, start) && (name.size == start.size || name.data[start.size] == '.');
}

/* The names of a part of the model stand after a prefix, so its renamings may apply further in. */
static void put_renamed(ignore_job *job, hansa_text stretch, hansa_text renaming, bool anywhere) {
    hansa_text old;
    hansa_take_piece(&renaming, '>', &old);
    hansa_text rest = stretch;
    do {
        if (!starts_with_parts(rest, old))
            continue;
        put_code(job, "|");
        put_literal(job, (hansa_text){stretch.data, stretch.size - rest.size});
        put_literal(job, renaming);
        put_literal(job, text_after(rest, old.size));
    } while (anywhere && hansa_take_piece(&rest, '.', &(hansa_text){0}));
}

/* A stretch is the parts between two numbers. */
static void put_stretch(ignore_job *job, hansa_text stretch) {
    const model_kind *kind = job->kind;
    put_code(job, "(");
    put_literal(job, stretch);
    for (size_t i = 0; i < kind->row_count; i++)
        FOR_EACH_WORD (renaming, kind->rows[i]->renames)
            put_renamed(job, stretch, renaming, i || !kind->has_own_row);
    put_code(job, ")");
}

/* A loader may take the name's prefix off, or add one if it has none. Returns the name without it. */
static hansa_text put_prefixes(ignore_job *job, hansa_text name) {
    hansa_text prefixes = text_from(job->kind->has_own_row ? job->kind->rows[0]->prefixes : NULL);
    hansa_text rest = name;
    FOR_EACH_WORD (prefix, prefixes.data)
        if (name.size > prefix.size && starts_with_parts(name, prefix)) {
            rest = text_after(name, prefix.size + 1);
            prefixes = prefix;
            break;
        }
    put_code(job, prefixes.size ? "(" : "");
    for (hansa_text prefix; hansa_take_piece(&prefixes, ' ', &prefix);) {
        put_literal(job, prefix);
        put_code(job, prefixes.size ? "\\.|" : "\\.)?");
    }
    return rest;
}

static void put_pattern(ignore_job *job, hansa_text name, bool any_number) {
    hansa_text rest = put_prefixes(job, name);
    hansa_text stretch = {rest.data, 0};
    for (hansa_text part; hansa_take_piece(&rest, '.', &part);) {
        if (!hansa_is_number(part)) {
            stretch.size = (size_t)(part.data + part.size - stretch.data);
            continue;
        }
        if (stretch.size) {
            put_stretch(job, stretch);
            put_code(job, "\\.");
        }
        put(job, any_number ? text_from("\\d+") : part);
        put_code(job, rest.size ? "\\." : "");
        stretch = (hansa_text){rest.data, 0};
    }
    if (stretch.size)
        put_stretch(job, stretch);
}

/* Takes what was put as the end of a pattern. */
static hansa_status end_pattern(ignore_job *job, const char *ending) {
    hansa_text pattern;
    put_code(job, ending);
    TRY(take_text(job, &pattern));
    return hansa_note_number(&job->entries, pattern, 0);
}

#define AND_ITS_CHILDREN "(\\..*)?$"

static hansa_status add_kept(ignore_job *job, hansa_text name, size_t traits) {
    bool is_unsafe = traits & (ENDS_A_SCALED | STARTS_A_SCALED);
    if (traits & IS_EXPERTS && traits & STARTS_A_SCALED)
        return HANSA_OK;
    if (!is_unsafe)
        TRY(hansa_note_number(&job->entries, name, 0));
    bool is_covered = traits & IS_ONE_EXPERT || (traits & IS_EXPERTS && !job->scales_experts) ||
                      (!hansa_is_in_stack(name) && !job->scales_outside_stacks);
    if (is_covered || !(is_unsafe || job->kind->has_model_type || traits & IS_EXPERTS))
        return HANSA_OK;
    /* One pattern for all blocks keeps their number within what Python's re module caches. */
    hansa_text shape;
    TRY(shape_of(job, name, &shape));
    bool any_number = !table_has(&job->scaled_shapes, shape);
    begin_pattern(job);
    put_pattern(job, name, any_number);
    return end_pattern(job, traits & IS_EXPERTS ? AND_ITS_CHILDREN : "$");
}

static hansa_status add_ending(ignore_job *job, hansa_text layer, const char *ending) {
    begin_pattern(job);
    put_code(job, "(.*\\.)?");
    for (hansa_text part; hansa_take_piece(&layer, '.', &part); put_code(job, layer.size ? "\\." : ""))
        if (text_is(part, "#"))
            put_code(job, "\\d+");
        else
            put_literal(job, part);
    return end_pattern(job, ending);
}

static hansa_status add_entries(ignore_job *job) {
    FOR_EACH_MEMBER (member, job->kept.values)
        TRY(add_kept(job, member_key(member), (size_t)json_integer_value(json_object_iter_value(member))));
    /* Heads are tied, or added by the class that loads, and so not in the file. */
    if (!job->scales_outside_stacks) {
        begin_pattern(job);
        TRY(end_pattern(job, "(?!.*\\.\\d+\\.).*$"));
    }
    if (!job->scales_experts)
        TRY(add_ending(job, text_from("experts"), AND_ITS_CHILDREN));
    for (size_t i = 0; i < job->kind->row_count; i++)
        FOR_EACH_WORD (layer, job->kind->rows[i]->unstored)
            TRY(add_ending(job, layer, "$"));
    return HANSA_OK;
}

static hansa_status note_kept(ignore_job *job, const weight *tensor) {
    hansa_text layer = hansa_layer_of(tensor->name);
    hansa_text experts = hansa_experts_of(tensor->name);
    if (tensor->entry->rank < 2 || !layer.size || memchr(layer.data, 0, layer.size))
        return HANSA_OK;
    if (experts.size)
        TRY(hansa_note_number(&job->kept, experts, IS_EXPERTS));
    /* Servers ask about the first expert alone. */
    bool is_listed = !experts.size || text_starts_with(text_after(layer, experts.size), text_from(".0."));
    return is_listed && tensor->entry->rank == 2 && text_is(hansa_last_part(tensor->name), "weight")
               ? hansa_note_number(&job->kept, layer, experts.size ? IS_ONE_EXPERT : 0)
               : HANSA_OK;
}

static void add_trait(const ignore_job *job, hansa_text name, json_int_t trait) {
    json_t *traits = hansa_table_get(&job->kept, name);
    if (traits)
        json_integer_set(traits, json_integer_value(traits) | trait);
}

static hansa_status note_shape(ignore_job *job, hansa_text name) {
    hansa_text shape;
    TRY(shape_of(job, name, &shape));
    return hansa_note_number(&job->scaled_shapes, shape, 0);
}

static hansa_status note_scaled(ignore_job *job, const weight *tensor) {
    hansa_text layer = hansa_layer_of(tensor->name);
    hansa_text experts = hansa_experts_of(layer);
    for (size_t i = 0; i < layer.size; i++) {
        add_trait(job, text_after(layer, i), ENDS_A_SCALED);
        if (layer.data[i] == '.')
            add_trait(job, (hansa_text){layer.data, i}, STARTS_A_SCALED);
    }
    job->scales_outside_stacks |= !hansa_is_in_stack(layer);
    job->scales_experts |= experts.size > 0;
    return note_shape(job, experts.size ? experts : layer);
}

static hansa_status fill_list(ignore_job *job, described_models models, json_t *list) {
    if (!list)
        return FAIL_MEMORY("the config");
    TRY(hansa_note_number(&job->kept, text_from("lm_head"), 0));
    for (int are_scaled = 0; are_scaled < 2; are_scaled++)
        for (size_t i = 0; i < models.count; i++)
            FOR_EACH_WEIGHT (each, models.lists[i])
                if (each->use == HOLDS_VALUES && (each->outcome == HANSA_CONVERTED) == are_scaled)
                    TRY((are_scaled ? note_scaled : note_kept)(job, each));
    TRY(add_entries(job));
    FOR_EACH_MEMBER (member, job->entries.values)
        if (json_array_append_new(list, json_string_nocheck(json_object_iter_key(member))))
            return FAIL_MEMORY("the config");
    return HANSA_OK;
}

hansa_status hansa_list_ignored(described_models models, program reader, json_t **list) {
    ignore_job job = {.kind = models.kind, .reader = reader};
    hansa_status status = fill_list(&job, models, *list = json_array());
    hansa_table_free(&job.kept);
    hansa_table_free(&job.scaled_shapes);
    hansa_table_free(&job.entries);
    hansa_buffer_free(&job.text);
    if (status != HANSA_OK)
        json_decref(*list);
    return status;
}
