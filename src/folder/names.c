#include "folder/names.h"

#include "core/bytes.h"
#include "core/error.h"

#include <strings.h>

static size_t plain_length(const char *path) {
    return strlen(path) - (hansa_has_archive_name(path) ? strlen(ARCHIVE_SUFFIX) : 0);
}

hansa_status hansa_name_as(const char *path, bool archive, path_text *out) {
    return hansa_print_path(out, "%.*s%s", (int)plain_length(path), path, archive ? ARCHIVE_SUFFIX : "");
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
