#include "paths.h"

#include "report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static char *concatenate(const char *first, const char *second, const char *third) {
    char *text = NULL;
    return checked(asprintf(&text, "%s%s%s", first, second, third) < 0 ? NULL : text);
}

static const char *extension_of(const char *path) {
    const char *name = base_name(path);
    const char *dot = strrchr(name, '.');
    return dot && dot != name ? dot : "";
}

bool is_pipe_name(const char *path) {
    return strcmp(path, "-") == 0;
}

bool has_archive_name(const char *path) {
    return strcmp(extension_of(path), ARCHIVE_SUFFIX) == 0;
}

bool has_safetensors_name(const char *path) {
    return strcasecmp(extension_of(path), ".safetensors") == 0 || strcasecmp(extension_of(path), ".sft") == 0;
}

bool has_weights_name(const char *path) {
    static const char *const extensions[] = {".bin", ".pt", ".pth", ".ckpt", ".npy", ".onnx", ".gguf", NULL};
    for (const char *const *extension = extensions; *extension; extension++)
        if (strcasecmp(extension_of(path), *extension) == 0)
            return true;
    return has_safetensors_name(path);
}

char *join_path(const char *folder, const char *name) {
    return concatenate(folder, *folder && *name && folder[strlen(folder) - 1] != '/' ? "/" : "", name);
}

const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *parent_of(const char *path) {
    size_t length = (size_t)(base_name(path) - path);
    return checked(length ? strndup(path, length > 1 ? length - 1 : 1) : strdup("."));
}

char *with_archive_suffix(const char *path) {
    return concatenate(path, ARCHIVE_SUFFIX, "");
}

char *without_archive_suffix(const char *path) {
    return checked(strndup(path, strlen(path) - strlen(ARCHIVE_SUFFIX)));
}

char *tidy_path(const char *path) {
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    char *tidy = checked(strndup(path, length));
    const char *name = base_name(tidy);
    char *resolved = strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ? realpath(tidy, NULL) : NULL;
    if (!resolved)
        return tidy;
    free(tidy);
    return resolved;
}

/* As realpath(), except that the last names need not exist. */
/* NOLINTNEXTLINE(misc-no-recursion): each level drops one name. */
static char *resolve(const char *path) {
    char *resolved = realpath(path, NULL);
    if (resolved || strcmp(path, ".") == 0 || strcmp(path, "/") == 0)
        return resolved;
    char *parent = parent_of(path);
    char *resolved_parent = resolve(parent);
    resolved = resolved_parent ? join_path(resolved_parent, base_name(path)) : NULL;
    free(parent);
    free(resolved_parent);
    return resolved;
}

bool lies_within(const char *path, const char *folder) {
    char *inner = resolve(path);
    char *outer = resolve(folder);
    size_t length = outer ? strlen(outer) : 0;
    bool within = inner && outer && strncmp(inner, outer, length) == 0 &&
                  (length == 1 || inner[length] == '/' || !inner[length]);
    free(inner);
    free(outer);
    return within;
}

bool is_folder(const char *path) {
    struct stat status;
    return !is_pipe_name(path) && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}
