#include "folder/base_files.h"

#include "archive/base.h"
#include "folder/cancel.h"
#include "folder/input.h"
#include "folder/survey.h"
#include "model/model.h"

#include <stdlib.h>

typedef struct base_files {
    survey folder; /* which has the paths */
    path_text path;
    path_text beside;  /* of the earlier base, if that was found by its name */
    input_file *files; /* once the base is made, by identity */
    size_t count;
    buffer data_files;   /* the facts of the other files that hold their tensors, by identity */
    buffer fingerprints; /* of the bases that the folder's deltas need */
    buffer inputs; /* the facts of those in the folder, by identity, if one of its deltas may need them */
    hansa_base *earlier;    /* of its deltas; or NULL */
    size_t level;           /* how many bases come before it in the chain */
    hansa_base_info passed; /* what the last delta that was left out needs; its name is below */
    char passed_name[LONGEST_BASE_NAME + 1];
} base_files;

static void release_files(void *owner) {
    base_files *own = owner;
    for (size_t i = 0; i < own->count; i++)
        hansa_input_close(&own->files[i]);
    free(own->files);
    hansa_base_close(own->earlier);
    hansa_buffer_free(&own->data_files);
    hansa_buffer_free(&own->fingerprints);
    hansa_buffer_free(&own->inputs);
    hansa_survey_free(&own->folder);
    free(own);
}

/* The resolved paths follow each other, each with its NUL. */
static hansa_status resolve_all(const char *const *paths, size_t count, buffer *resolved) {
    for (size_t i = 0; i < count; i++) {
        path_text path;
        TRY(hansa_resolve_path(paths[i], &path));
        TRY(hansa_buffer_append(resolved, path.text, strlen(path.text) + 1));
    }
    return HANSA_OK;
}

static hansa_status lies_in_any(const char *path, const buffer *resolved, bool *found) {
    path_text own;
    *found = false;
    if (resolved->size)
        TRY(hansa_resolve_path(path, &own));
    for (size_t at = 0; at < resolved->size && !*found; at += strlen((const char *)resolved->data + at) + 1)
        *found = hansa_lies_within(own.text, (const char *)resolved->data + at);
    return HANSA_OK;
}

/* Such a failure says something of the file, and another try would give the same. */
static bool is_unusable(hansa_status status) {
    if (status == HANSA_ERROR_IO)
        return hansa_last_errno() == EACCES;
    return status != HANSA_OK && status != HANSA_ERROR_OUT_OF_MEMORY && status != HANSA_ERROR_CANCELLED;
}

static hansa_status pass_over(const hansa_base_info *needed, base_files *own) {
    own->passed = *needed;
    own->passed.name = memcpy(own->passed_name, needed->name, strlen(needed->name) + 1);
    return hansa_buffer_append(&own->fingerprints, &needed->fingerprint, sizeof needed->fingerprint);
}

static hansa_status ask_for_earlier(const path_call *call, const hansa_base_info *needed) {
    return FAIL(
        HANSA_ERROR_WRONG_BASE,
        "this base is itself a delta against '%s', so that one is needed too; name it after this one, as %s",
        hansa_printable(needed->name).text, hansa_option_name(call, "earlier_bases"));
}

/* A delta that needs a file which is left out says so when it is read. */
static hansa_status add_file(path_call *call, const tree_entry *entry, base_files *own) {
    input_file *file = &own->files[own->count];
    hansa_status status = hansa_check_entry(entry);
    if (status == HANSA_OK)
        status = hansa_input_open_among(call, entry->path, &entry->facts, own->count, file);
    if (status == HANSA_OK)
        status = hansa_input_list(call, file);
    const hansa_base_info *needed =
        status == HANSA_OK ? hansa_model_get_info(file->model)->needed_base : NULL;
    if (needed)
        status = own->earlier ? hansa_model_set_base(file->model, own->earlier) : pass_over(needed, own);
    if (status == HANSA_OK && (!needed || own->earlier))
        own->count++;
    else
        hansa_input_close(file);
    if (!entry->flaw && !is_unusable(status))
        return status;
    hansa_warn(call, entry->path, "leaving this out of the base: %s", hansa_last_cause());
    return HANSA_OK;
}

static hansa_status add_files(path_call *call, const buffer *inputs, bool takes_inputs, base_files *own) {
    for (size_t i = 0; i < own->folder.found.count; i++) {
        const tree_entry *entry = &own->folder.found.entries[i];
        bool is_input = false;
        TRY(hansa_check_cancel(call->options.cancel));
        if (!entry_holds_weights(entry))
            continue;
        TRY(lies_in_any(entry->path, inputs, &is_input));
        if (is_input == takes_inputs)
            TRY(add_file(call, entry, own));
        else if (is_input)
            TRY(hansa_buffer_append(&own->inputs, &entry->facts, sizeof entry->facts));
    }
    return HANSA_OK;
}

static hansa_status open_folder(path_call *call, const buffer *inputs, base_files *own) {
    TRY(hansa_survey_folder(call, own->path.text, FOLLOW_ALL_LINKS, &own->folder));
    own->folder.call = NULL;
    /* What took the place of a file that has gone may be a delta that needs an input. */
    if (own->folder.found.has_changed && inputs->size && call_has(call, HANSA_PATH_REMOVE))
        return FAIL_FILE(own->path.text, EBUSY, "another program is changing this base; try again");
    if (!(own->files = calloc(own->folder.found.count, sizeof *own->files)))
        return FAIL_MEMORY("a base");
    own->count = 0;
    TRY(add_files(call, inputs, false, own));
    if (!own->count)
        TRY(add_files(call, inputs, true, own));
    if (!own->count)
        return own->passed.name
                   ? ask_for_earlier(call, &own->passed)
                   : FAIL(HANSA_ERROR_WRONG_BASE, "this base holds no weight file or archive; give the "
                                                  "model's folder, or one of its files");
    if (own->passed.name && hansa_own_manifest(&own->folder))
        hansa_warn(call, own->path.text,
                   "this folder's deltas are left out of the base; to use them, name their own base, '%s', "
                   "after this one, as %s",
                   hansa_printable(own->passed.name).text, hansa_option_name(call, "earlier_bases"));
    return HANSA_OK;
}

/* Leaves `path` empty if there is none. The name is text from a file, so it may not lead out of the folder.
 */
static hansa_status find_beside(const char *delta, const char *name, path_text *path) {
    bool is_beside =
        !strchr(name, '/') && hansa_is_inner_name(name, strlen(name)) && hansa_allows_names(name);
    for (int form = 0; form < 3 && is_beside; form++) {
        file_facts facts;
        hansa_parent_path(delta, path);
        TRY(hansa_join_path(path->text, name, path));
        if (form)
            TRY(hansa_name_as(path->text, form == 1, path));
        TRY(hansa_look_up(path->text, true, &facts));
        if (facts.kind == IS_FILE || facts.kind == IS_FOLDER)
            return HANSA_OK;
    }
    path->text[0] = '\0';
    return HANSA_OK;
}

static hansa_status open_level(path_call *call, const char *path, size_t level, const buffer *inputs,
                               hansa_base **base);

/* NOLINTBEGIN(misc-no-recursion): a chain has at most MOST_CHAIN_DEPTH levels. */
static hansa_status open_file(path_call *call, base_files *own) {
    if (!(own->files = calloc(1, sizeof *own->files)))
        return FAIL_MEMORY("a base");
    own->count = 1;
    TRY(hansa_input_open(call, own->path.text, own->files));
    TRY(hansa_input_list(call, own->files));
    const hansa_base_info *needed = hansa_model_get_info(own->files->model)->needed_base;
    if (needed && !own->earlier) {
        TRY(find_beside(own->path.text, needed->name, &own->beside));
        if (!*own->beside.text)
            return ask_for_earlier(call, needed);
        TRY(open_level(call, own->beside.text, own->level + 1, &(buffer){0}, &own->earlier));
    }
    return needed ? hansa_model_set_base(own->files->model, own->earlier) : HANSA_OK;
}

static int by_identity(const void *a, const void *b) {
    return compare_identities(&((const input_file *)a)->facts, &((const input_file *)b)->facts);
}

static int by_own_identity(const void *a, const void *b) {
    return compare_identities(a, b);
}

/* A delta that was made against just these files needs no other. */
static hansa_status judge_inputs(base_files *own, const hansa_base *base) {
    hansa_base_info info = {0};
    bool may_be_needed = false;
    if (own->inputs.size && own->fingerprints.size)
        TRY(hansa_base_describe(base, &info));
    for (size_t at = 0; own->inputs.size && at < own->fingerprints.size; at += sizeof info.fingerprint)
        may_be_needed |= memcmp(own->fingerprints.data + at, &info.fingerprint, sizeof info.fingerprint) != 0;
    if (may_be_needed)
        qsort(own->inputs.data, own->inputs.size / sizeof(file_facts), sizeof(file_facts), by_own_identity);
    else
        own->inputs.size = 0;
    return HANSA_OK;
}

static hansa_status note_data_files(base_files *own) {
    for (size_t i = 0; i < own->count; i++)
        for (size_t number = 0; number < data_file_count(own->files[i].model); number++)
            TRY(hansa_buffer_append(&own->data_files, &data_files_of(own->files[i].model)[number].facts,
                                    sizeof(file_facts)));
    if (own->data_files.size)
        qsort(own->data_files.data, own->data_files.size / sizeof(file_facts), sizeof(file_facts),
              by_own_identity);
    return HANSA_OK;
}

static bool is_among(const buffer *sorted, const file_facts *file) {
    return sorted->size &&
           bsearch(file, sorted->data, sorted->size / sizeof *file, sizeof *file, by_own_identity);
}

static hansa_status make_base(base_files *own, hansa_base **base) {
    TRY(note_data_files(own));
    const hansa_model **models = malloc(own->count * sizeof(hansa_model *));
    if (!models)
        return FAIL_MEMORY("a base");
    for (size_t i = 0; i < own->count; i++)
        models[i] = own->files[i].model;
    hansa_status status = hansa_base_from_models(models, own->count, hansa_last_name(own->path.text), base);
    free(models);
    TRY(status);
    qsort(own->files, own->count, sizeof *own->files, by_identity);
    (*base)->owner = own;
    (*base)->release_owner = release_files;
    return HANSA_OK;
}

static hansa_status fill(path_call *call, const char *path, const buffer *inputs, base_files *own) {
    file_facts facts;
    const hansa_path_options *options = &call->options;
    bool has_earlier = own->level < options->earlier_base_count;
    if (has_earlier)
        TRY(open_level(call, options->earlier_bases[own->level], own->level + 1, inputs, &own->earlier));
    TRY(hansa_tidy_path(path, &own->path));
    TRY(hansa_look_up(own->path.text, true, &facts));
    TRY(facts.kind == IS_FOLDER ? open_folder(call, inputs, own) : open_file(call, own));
    bool has_delta = false;
    for (size_t i = 0; i < own->count; i++)
        has_delta |= hansa_model_get_info(own->files[i].model)->needed_base != NULL;
    if (has_earlier && !has_delta)
        return FAIL(HANSA_ERROR_WRONG_BASE,
                    "this base is not a delta, so it needs no other, yet another follows it; name the bases "
                    "of a chain from the latest to the earliest");
    for (size_t i = 0; call_has(call, HANSA_PATH_REMOVE) && i < own->count; i++) {
        hansa_os->await_later_stamps(own->files[i].facts.touched);
        for (size_t number = 0; number < data_file_count(own->files[i].model); number++)
            hansa_os->await_later_stamps(data_files_of(own->files[i].model)[number].facts.touched);
    }
    return HANSA_OK;
}

/* Close the base whatever the result. */
static hansa_status open_level(path_call *call, const char *path, size_t level, const buffer *inputs,
                               hansa_base **base) {
    REQUIRE_POINTER(path);
    if (level == MOST_CHAIN_DEPTH)
        return hansa_refuse_long_chain();
    base_files *own = calloc(1, sizeof *own);
    if (!own)
        return FAIL_MEMORY("a base");
    own->level = level;
    hansa_status status = fill(call, path, inputs, own);
    if (status == HANSA_OK)
        status = make_base(own, base);
    if (status != HANSA_OK)
        release_files(own);
    else if (call_has(call, HANSA_PATH_REMOVE))
        status = judge_inputs(own, *base);
    return hansa_blame_path(status, path);
}
/* NOLINTEND(misc-no-recursion) */

hansa_status hansa_open_base(path_call *call, const char *const *compressed, size_t count) {
    if (!call->options.base)
        return HANSA_OK;
    if (call->options.earlier_base_count)
        REQUIRE_POINTER(call->options.earlier_bases);
    buffer inputs = {0};
    hansa_status status = resolve_all(compressed, count, &inputs);
    if (status == HANSA_OK)
        status = open_level(call, call->options.base, 0, &inputs, &call->base);
    hansa_buffer_free(&inputs);
    return hansa_blame_path(status, call->options.base);
}

hansa_status hansa_base_from_path(hansa_context *context, const char *path, const hansa_path_options *options,
                                  hansa_base **base) {
    REQUIRE_POINTER(base);
    *base = NULL;
    REQUIRE_POINTER(path);
    path_call call;
    TRY(hansa_call_begin(context, options, 0, &call));
    call.options.base = path;
    TRY(hansa_open_base(&call, NULL, 0));
    *base = call.base;
    return HANSA_OK;
}

bool hansa_base_is_on_disk(const hansa_base *base) {
    return base->owner;
}

/* NULL after the last, and for any other kind of base. */
static const base_files *files_of(const hansa_base *base) {
    return base && base->release_owner == release_files ? base->owner : NULL;
}

bool hansa_base_holds(const hansa_base *base, const file_facts *file) {
    for (const base_files *own = files_of(base); own && file->kind == IS_FILE; own = files_of(own->earlier))
        if (bsearch(&(input_file){.facts = *file}, own->files, own->count, sizeof *own->files, by_identity) ||
            is_among(&own->data_files, file))
            return true;
    return false;
}

/* Whether a file lies in the base's folder, beside deltas that may have been made against it. */
static bool deltas_may_need(const hansa_base *base, const file_facts *file) {
    for (const base_files *own = files_of(base); own; own = files_of(own->earlier))
        if (is_among(&own->inputs, file))
            return true;
    return false;
}

const char *hansa_reason_against_delta(const path_call *call, const file_facts *file) {
    if (hansa_base_holds(call->base, file))
        return "this file belongs to the base";
    if (call_has(call, HANSA_PATH_REMOVE) && deltas_may_need(call->base, file))
        return "deltas in the base's folder may need this file";
    return NULL;
}

static hansa_status need_files(transaction *change, const base_files *own) {
    for (size_t i = 0; i < own->count; i++) {
        const input_file *file = &own->files[i];
        for (size_t number = 0; number < data_file_count(file->model); number++) {
            const data_file *data = &data_files_of(file->model)[number];
            TRY(hansa_need(change, data->source->place->path, &data->facts));
        }
        if (file->is_named_file)
            TRY(hansa_need(change, file->path, &file->facts));
        else if (call_has(change->plan.call, HANSA_PATH_REMOVE))
            return FAIL_AT(
                file->path, HANSA_ERROR_INVALID_ARGUMENT,
                "this base is not a file, so %s cannot make sure that it is kept; save it to a file first",
                hansa_option_name(change->plan.call, "remove"));
    }
    return HANSA_OK;
}

hansa_status hansa_need_base(transaction *change, const hansa_base *base) {
    for (const base_files *own = files_of(base); own; own = files_of(own->earlier))
        TRY(need_files(change, own));
    return HANSA_OK;
}
