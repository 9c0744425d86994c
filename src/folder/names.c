#include "folder/names.h"

#include "core/bytes.h"
#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

hansa_status hansa_print_path(path_text *out, const char *format, ...) {
    path_text made;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= PATH_CAPACITY)
        return FAIL_IO_AT(made.text, "cannot use this path", ENAMETOOLONG);
    memcpy(out->text, made.text, (size_t)length + 1);
    return HANSA_OK;
}

hansa_status hansa_join_path(const char *folder, const char *name, path_text *out) {
    bool needs_slash = *folder && *name && folder[strlen(folder) - 1] != '/';
    return hansa_print_path(out, "%s%s%s", folder, needs_slash ? "/" : "", name);
}

static size_t plain_length(const char *path) {
    return strlen(path) - (hansa_has_archive_name(path) ? strlen(ARCHIVE_SUFFIX) : 0);
}

hansa_status hansa_name_as(const char *path, bool archive, path_text *out) {
    return hansa_print_path(out, "%.*s%s", (int)plain_length(path), path, archive ? ARCHIVE_SUFFIX : "");
}

const char *hansa_last_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static size_t without_end_slashes(const char *path, size_t length) {
    while (length > 1 && path[length - 1] == '/')
        length--;
    return length;
}

void hansa_parent_path(const char *path, path_text *out) {
    size_t length = without_end_slashes(path, (size_t)(hansa_last_name(path) - path));
    memmove(out->text, length ? path : ".", max_u64(length, 1));
    out->text[max_u64(length, 1)] = '\0';
}

hansa_status hansa_tidy_path(const char *path, path_text *out) {
    TRY(hansa_print_path(out, "%.*s", (int)without_end_slashes(path, strlen(path)), path));
    const char *name = hansa_last_name(out->text);
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ? hansa_resolve_path(out->text, out) : HANSA_OK;
}

/* The others mean that nothing can be reached by this name, which the call that uses it will say. */
static bool is_fault_of_system(int error) {
    return error && error != ENOENT && error != ENOTDIR && error != ELOOP && error != EACCES &&
           error != ENAMETOOLONG;
}

hansa_status hansa_resolve_path(const char *path, path_text *out) {
    path_text start;
    path_text resolved;
    TRY(hansa_print_path(&start, "%s", path));
    size_t found = strlen(path);
    for (int error; (error = hansa_os->resolve(found ? start.text : ".", resolved.text));) {
        if (is_fault_of_system(error) || !found)
            return FAIL_IO_AT(path, "cannot resolve", error);
        start.text[without_end_slashes(start.text, found)] = '\0';
        found = (size_t)(hansa_last_name(start.text) - start.text);
        start.text[found] = '\0';
    }
    return hansa_join_path(resolved.text, path + found, out);
}

hansa_status hansa_resolve_name(const char *path, path_text *out) {
    path_text parent;
    TRY(hansa_print_path(&parent, "%s", path));
    hansa_parent_path(parent.text, &parent);
    TRY(hansa_resolve_path(parent.text, &parent));
    return hansa_join_path(parent.text, hansa_last_name(path), out);
}

const char *hansa_path_below(const char *path, const char *folder) {
    const char *rest =
        hansa_lies_within(path, folder) ? path + without_end_slashes(folder, strlen(folder)) : NULL;
    return rest ? rest + (*rest == '/') : NULL;
}

bool hansa_lies_within(const char *path, const char *folder) {
    size_t length = without_end_slashes(folder, strlen(folder));
    return strncmp(path, folder, length) == 0 && (length == 1 || path[length] == '/' || !path[length]);
}

hansa_status hansa_look_up(const char *path, bool follows_links, file_facts *facts) {
    int error = hansa_os->describe(path, follows_links, facts);
    return is_fault_of_system(error) ? FAIL_IO_AT(path, "cannot read", error) : HANSA_OK;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool hansa_is_working_name(const char *name) {
    return starts_with(name, PARTIAL_PREFIX) || starts_with(name, ASIDE_PREFIX);
}

bool hansa_has_litter_name(const char *path) {
    const char *name = hansa_last_name(path);
    return starts_with(name, "._") || strcmp(name, ".DS_Store") == 0 || strcasecmp(name, "Thumbs.db") == 0 ||
           strcasecmp(name, "desktop.ini") == 0 || strstr(name, ":Zone.Identifier");
}

bool hansa_has_archive_name(const char *path) {
    const char *name = hansa_last_name(path);
    const char *dot = strrchr(name, '.');
    return dot && dot != name && strcmp(dot, ARCHIVE_SUFFIX) == 0;
}

bool hansa_has_extension(const char *path, const char *const *extensions) {
    const char *name = hansa_last_name(path);
    size_t length = plain_length(name);
    for (; *extensions; extensions++) {
        size_t own = strlen(*extensions);
        if (length > own && strncasecmp(name + length - own, *extensions, own) == 0)
            return true;
    }
    return false;
}

bool hansa_has_safetensors_name(const char *path) {
    return hansa_has_extension(path, (const char *[]){".safetensors", ".sft", NULL});
}

bool hansa_has_weights_name(const char *path) {
    return hansa_has_safetensors_name(path) ||
           hansa_has_extension(
               path, (const char *[]){".bin", ".pt", ".pth", ".ckpt", ".npy", ".onnx", ".gguf", NULL});
}

bool hansa_has_likely_weights_name(const char *path) {
    return hansa_has_extension(path, (const char *[]){".onnx_data", ".onnx.data", ".msgpack", ".h5", ".hdf5",
                                                      ".keras", ".distcp", ".tflite", ".ot", NULL});
}

bool hansa_has_tokenizer_name(const char *path) {
    const char *name = hansa_last_name(path);
    return strstr(name, "tokenizer") || strstr(name, "spiece") || strstr(name, "sentencepiece") ||
           strstr(name, "vocab");
}

static const char DIGITS[] = "0123456789";

/* What follows a prefix and a number; or "". */
static const char *after_numbered(const char *name, const char *prefix) {
    size_t digits = starts_with(name, prefix) ? strspn(name + strlen(prefix), DIGITS) : 0;
    return digits ? name + strlen(prefix) + digits : "";
}

bool hansa_has_checkpoint_index_name(const char *path) {
    const char *name = hansa_last_name(path);
    return strcmp(name, "checkpoint" ARCHIVE_SUFFIX) == 0 ||
           strcmp(after_numbered(name, "checkpoint-rank"), ARCHIVE_SUFFIX) == 0;
}

bool hansa_has_checkpoint_name(const char *path) {
    enum { ID_LENGTH = 32 };
    const char *rest = after_numbered(hansa_last_name(path), "rank");
    return hansa_has_checkpoint_index_name(path) ||
           (*rest == '-' && strspn(rest + 1, "0123456789abcdef") == ID_LENGTH &&
            strcmp(rest + 1 + ID_LENGTH, ".safetensors" ARCHIVE_SUFFIX) == 0);
}

hansa_status hansa_name_unsharded(const char *path, path_text *out) {
    TRY(hansa_name_as(path, false, out));
    for (char *dash = (char *)hansa_last_name(out->text); (dash = strchr(dash, '-')); dash++) {
        const char *end = after_numbered(after_numbered(dash, "-"), "-of-");
        if (*end) {
            memmove(dash, end, strlen(end) + 1);
            break;
        }
    }
    return HANSA_OK;
}
