#include "io/paths.h"

#include "core/bytes.h"
#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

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
    bool needs_slash =
        *folder && *name && !hansa_is_separator(folder[strlen(folder) - 1]) && !hansa_is_bare_drive(folder);
    return hansa_print_path(out, "%s%s%s", folder, needs_slash ? "/" : "", name);
}

const char *hansa_last_name(const char *path) {
    const char *first = path + hansa_root_length(path);
    const char *name = first + strlen(first);
    while (name > first && !hansa_is_separator(name[-1]))
        name--;
    return name;
}

static size_t without_end_slashes(const char *path, size_t length) {
    while (length > hansa_root_length(path) && hansa_is_separator(path[length - 1]))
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
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || hansa_is_bare_drive(path)
               ? hansa_resolve_path(out->text, out)
               : HANSA_OK;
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
        if (is_fault_of_system(error) || found <= hansa_root_length(path))
            return FAIL_IO_AT(path, "cannot resolve", error);
        start.text[without_end_slashes(start.text, found)] = '\0';
        found = (size_t)(hansa_last_name(start.text) - start.text);
        start.text[found] = '\0';
    }
    TRY(hansa_join_path(resolved.text, path + found, out));
    use_slashes(out->text);
    return HANSA_OK;
}

hansa_status hansa_resolve_name(const char *path, path_text *out) {
    path_text parent;
    TRY(hansa_print_path(&parent, "%s", path));
    hansa_parent_path(parent.text, &parent);
    TRY(hansa_resolve_path(parent.text, &parent));
    TRY(hansa_join_path(parent.text, hansa_last_name(path), out));
    hansa_os->spell_as_stored(out->text);
    return HANSA_OK;
}

const char *hansa_path_below(const char *path, const char *folder) {
    const char *rest =
        hansa_lies_within(path, folder) ? path + without_end_slashes(folder, strlen(folder)) : NULL;
    return rest ? rest + (*rest == '/') : NULL;
}

bool hansa_lies_within(const char *path, const char *folder) {
    size_t length = without_end_slashes(folder, strlen(folder));
    bool is_root = length && folder[length - 1] == '/';
    return strncmp(path, folder, length) == 0 && (is_root || path[length] == '/' || !path[length]);
}

hansa_status hansa_check_names(const char *relative) {
    return hansa_allows_names(relative) ? HANSA_OK
                                        : FAIL(HANSA_ERROR_UNSUPPORTED, "it names '%s': %s",
                                               hansa_printable(relative).text, hansa_error_text(EILSEQ));
}

hansa_status hansa_look_up(const char *path, bool follows_links, file_facts *facts) {
    int error = hansa_os->describe(path, follows_links, facts);
    return is_fault_of_system(error) ? FAIL_IO_AT(path, "cannot read", error) : HANSA_OK;
}
