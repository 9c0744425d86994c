#include "folder/base_files.h"

#include "archive/base.h"
#include "folder/cancel.h"
#include "folder/input.h"
#include "folder/tree.h"

#include <stdlib.h>

typedef struct base_files {
    tree found; /* which has the paths */
    path_text path;
    input_file *files; /* once the base is made, by identity */
    size_t count;
} base_files;

static void release_files(void *owner) {
    base_files *own = owner;
    for (size_t i = 0; i < own->count; i++)
        hansa_input_close(&own->files[i]);
    free(own->files);
    hansa_tree_free(&own->found);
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
        return hansa_last_errno() == ENOENT || hansa_last_errno() == EACCES;
    return status != HANSA_OK && status != HANSA_ERROR_OUT_OF_MEMORY && status != HANSA_ERROR_CANCELLED;
}

/* A delta that needs a file which is left out says so when it is read. */
static hansa_status add_file(path_call *call, const tree_entry *entry, base_files *own) {
    input_file *file = &own->files[own->count];
    hansa_status status = hansa_check_entry(entry);
    if (status == HANSA_OK)
        status = hansa_input_open_among(call, entry->path, &entry->facts, own->count, file);
    if (status == HANSA_OK)
        status = hansa_input_list(call, file);
    if (status == HANSA_OK && !hansa_model_get_info(file->model)->needed_base)
        own->count++;
    else
        hansa_input_close(file);
    if (!entry->flaw && !is_unusable(status))
        return status;
    hansa_warn(call, entry->path, "leaving this out of the base: %s", hansa_last_cause());
    return HANSA_OK;
}

static hansa_status add_files(path_call *call, const buffer *inputs, bool takes_inputs, base_files *own) {
    for (size_t i = 0; i < own->found.count; i++) {
        const tree_entry *entry = &own->found.entries[i];
        bool is_input = false;
        TRY(hansa_check_cancel(call->options.cancel));
        if (!entry_holds_weights(entry))
            continue;
        TRY(lies_in_any(entry->path, inputs, &is_input));
        if (is_input == takes_inputs)
            TRY(add_file(call, entry, own));
    }
    return HANSA_OK;
}

static hansa_status open_folder(path_call *call, const buffer *inputs, base_files *own) {
    TRY(hansa_walk(call, own->path.text, &own->found));
    if (!(own->files = calloc(own->found.count, sizeof *own->files)))
        return FAIL_MEMORY("a base");
    TRY(add_files(call, inputs, false, own));
    if (!own->count)
        TRY(add_files(call, inputs, true, own));
    if (!own->count)
        return FAIL(HANSA_ERROR_WRONG_BASE,
                    "this base holds no weight file or archive; a delta cannot be a base");
    return HANSA_OK;
}

static hansa_status open_file(path_call *call, base_files *own) {
    if (!(own->files = calloc(1, sizeof *own->files)))
        return FAIL_MEMORY("a base");
    own->count = 1;
    TRY(hansa_input_open(call, own->path.text, own->files));
    return hansa_input_list(call, own->files);
}

static int by_identity(const void *first, const void *second) {
    const file_facts *a = &((const input_file *)first)->facts;
    const file_facts *b = &((const input_file *)second)->facts;
    return a->device != b->device ? compare_u64(a->device, b->device) : compare_u64(a->inode, b->inode);
}

static hansa_status make_base(base_files *own, hansa_base **base) {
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

static hansa_status fill(path_call *call, const buffer *inputs, base_files *own) {
    file_facts facts;
    TRY(hansa_tidy_path(call->options.base, &own->path));
    TRY(hansa_look_up(own->path.text, true, &facts));
    TRY(facts.kind == IS_FOLDER ? open_folder(call, inputs, own) : open_file(call, own));
    return make_base(own, &call->base);
}

hansa_status hansa_open_base(path_call *call, const char *const *compressed, size_t count) {
    if (!call->options.base)
        return HANSA_OK;
    buffer inputs = {0};
    base_files *own = calloc(1, sizeof *own);
    hansa_status status = own ? resolve_all(compressed, count, &inputs) : FAIL_MEMORY("a base");
    if (status == HANSA_OK)
        status = fill(call, &inputs, own);
    if (status != HANSA_OK && own)
        release_files(own);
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

bool hansa_base_holds(const hansa_base *base, const file_facts *file) {
    const base_files *own = base ? base->owner : NULL;
    return own && file->kind == IS_FILE &&
           bsearch(&(input_file){.facts = *file}, own->files, own->count, sizeof *own->files, by_identity);
}
