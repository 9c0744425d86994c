#include "models.h"

#include "paths.h"
#include "report.h"
#include "tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool spool(const options *settings, input_file *input) {
    FILE *copy = tmpfile();
    if (!copy)
        return fail_system(input->path, "cannot create a temporary file for it");
    totals sum = {0};
    bool copied = transfer(settings, TRANSFER_COPY, input, fileno(copy), "a temporary file", &sum) &&
                  ((lseek(fileno(copy), 0, SEEK_SET) == 0 && dup2(fileno(copy), input->fd) >= 0) ||
                   fail_system(input->path, "cannot read its temporary file"));
    fclose(copy);
    return copied;
}

bool open_model(const options *settings, const char *path, model_file *file) {
    input_file input;
    *file = (model_file){.input.fd = -1};
    if (!open_input(path, &input))
        return false;
    bool opened = open_model_at(settings, path, input.fd, file);
    close_input(&input);
    return opened;
}

bool open_model_at(const options *settings, const char *path, int fd, model_file *file) {
    *file = (model_file){.input = {.path = path, .fd = dup(fd)}};
    if (file->input.fd < 0 || fstat(fd, &file->input.status) != 0)
        return fail_system(path, "cannot open");
    if (!S_ISREG(file->input.status.st_mode) && !spool(settings, &file->input))
        return false;
    return (hansa_source_from_fd(file->input.fd, &file->source) == HANSA_OK &&
            hansa_model_open(NULL, file->source, &file->model) == HANSA_OK) ||
           fail(path, "%s", hansa_last_error());
}

void close_model(model_file *file) {
    hansa_model_close(file->model);
    hansa_source_close(file->source);
    if (file->input.fd >= 0)
        close(file->input.fd);
}

static struct {
    tree found;
    model_file *files;
    size_t count;
    hansa_base *handle;
} base;

static bool is_being_compressed(const options *settings, const char *path) {
    bool found = false;
    for (int i = 0; settings->command == COMPRESS && i < settings->path_count; i++)
        found |= lies_within(path, settings->paths[i]);
    return found;
}

/* An input is part of the base only if it is all of it. Deltas may be kept beside their base, and are no part
 * of it. */
static bool open_base_folder(const options *settings) {
    if (!tree_scan(settings->base, &base.found))
        return false;
    base.files = checked(calloc(base.found.count, sizeof *base.files));
    for (int takes_inputs = 0; takes_inputs < 2 && !base.count; takes_inputs++) {
        for (size_t i = 0; i < base.found.count; i++) {
            const tree_entry *entry = &base.found.entries[i];
            if (!entry_holds_weights(entry) || is_being_compressed(settings, entry->path) != takes_inputs)
                continue;
            model_file *file = &base.files[base.count++];
            if (!open_model(settings, entry->path, file))
                return false;
            if (hansa_model_get_info(file->model)->needed_base)
                close_model(&base.files[--base.count]);
        }
    }
    return base.count ||
           fail(settings->base, "this base holds no weight file or archive; a delta cannot be a base");
}

bool open_base(const options *settings) {
    if (!settings->base)
        return true;
    if (!is_folder(settings->base))
        base.files = checked(calloc(++base.count, sizeof *base.files));
    if (!(base.files ? open_model(settings, settings->base, base.files) : open_base_folder(settings)))
        return false;
    const hansa_model **models = checked(calloc(base.count, sizeof(hansa_model *)));
    for (size_t i = 0; i < base.count; i++)
        models[i] = base.files[i].model;
    char *path = tidy_path(settings->base);
    bool made = hansa_base_from_models(models, base.count, base_name(path), &base.handle) == HANSA_OK ||
                fail(path, "%s", hansa_last_error());
    free(path);
    free(models);
    return made;
}

void close_base(void) {
    hansa_base_close(base.handle);
    for (size_t i = 0; i < base.count; i++)
        close_model(&base.files[i]);
    free(base.files);
    tree_free(&base.found);
}

const hansa_base *the_base(void) {
    return base.handle;
}

bool base_holds(const struct stat *file) {
    for (size_t i = 0; i < base.count; i++)
        if (same_file(file, &base.files[i].input.status))
            return true;
    return false;
}
