/* Windows gives arguments in UTF-16, and its shells leave wildcards to the program. */
#include "../signals.h"
#include "../system.h"

#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

int main(int argc, char **argv);
int wmain(int argc, wchar_t **wide_arguments);

static char *narrowed(const wchar_t *wide) {
    int size = WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, wide, -1, NULL, 0, NULL, NULL);
    if (!size) {
        fputs("hansa: an argument or a file's name is not valid Unicode\n", stderr);
        exit(EXIT_FAILURE);
    }
    char *text = checked(malloc((size_t)size));
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, size, NULL, NULL);
    return text;
}

int wmain(int argc, wchar_t **wide_arguments) {
    static char **arguments;
    arguments = checked(calloc((size_t)argc + 1, sizeof *arguments));
    for (int i = 0; i < argc; i++)
        arguments[i] = narrowed(wide_arguments[i]);
    return main(argc, arguments);
}

/* Messages would show each backslash doubled, since they escape names. */
static char *with_slashes(const char *folder, size_t folder_length, const char *name) {
    size_t size = folder_length + strlen(name) + 1;
    char *path = checked(malloc(size));
    snprintf(path, size, "%.*s%s", (int)folder_length, folder, name);
    for (char *slash = path; (slash = strchr(slash, '\\'));)
        *slash = '/';
    return path;
}

typedef struct path_list {
    const char **paths;
    size_t count;
} path_list;

static void append(path_list *list, const char *path) {
    list->paths = checked(realloc(list->paths, (list->count + 1) * sizeof *list->paths));
    list->paths[list->count++] = path;
}

/* As a POSIX shell does it. Windows's own matching also tries the short name, so that *.bin takes
 * model.binary. */
static bool matches(const wchar_t *pattern, const wchar_t *name) {
    const wchar_t *after_star = NULL;
    const wchar_t *taken = NULL;
    if (*name == L'.' && (*pattern != L'.' || wcscmp(name, L".") == 0 || wcscmp(name, L"..") == 0))
        return false;
    while (*name) {
        if (*pattern == L'*') {
            after_star = ++pattern;
            taken = name;
        } else if (*pattern == L'?' || CompareStringOrdinal(pattern, 1, name, 1, TRUE) == CSTR_EQUAL) {
            pattern++, name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++taken;
        } else {
            return false;
        }
    }
    return !pattern[wcsspn(pattern, L"*")];
}

/* Only the last name may have wildcards. No file can have them in its name, so nothing needs quoting. */
static void append_matches(path_list *list, const char *path) {
    const char *name = path + strlen(path);
    while (name > path && !strchr("/\\:", name[-1]))
        name--;
    if (!strpbrk(name, "*?"))
        return;
    int size = (int)strlen(path) + 1;
    wchar_t *wide = checked(calloc((size_t)size, sizeof *wide));
    MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, size);
    const wchar_t *pattern =
        wide + wcslen(wide) - MultiByteToWideChar(CP_UTF8, 0, name, (int)strlen(name), NULL, 0);
    WIN32_FIND_DATAW found;
    HANDLE search = FindFirstFileW(wide, &found);
    for (bool has_more = search != INVALID_HANDLE_VALUE; has_more; has_more = FindNextFileW(search, &found)) {
        if (!matches(pattern, found.cFileName))
            continue;
        char *match = narrowed(found.cFileName);
        append(list, with_slashes(path, (size_t)(name - path), match));
        free(match);
    }
    if (search != INVALID_HANDLE_VALUE)
        FindClose(search);
    free(wide);
}

void complete_paths(options *settings) {
    path_list list = {0};
    bool takes_many =
        settings->command == COMPRESS || settings->command == DECOMPRESS || settings->command == VERIFY;
    for (size_t i = 0; i < settings->path_count; i++) {
        size_t before = list.count;
        if (takes_many)
            append_matches(&list, settings->paths[i]);
        if (list.count == before)
            append(&list, with_slashes("", 0, settings->paths[i]));
    }
    free(settings->paths);
    settings->paths = list.paths;
    settings->path_count = list.count;
    if (settings->output)
        settings->output = with_slashes("", 0, settings->output);
    for (size_t i = 0; i < settings->bases.count; i++)
        settings->bases.words[i] = with_slashes("", 0, settings->bases.words[i]);
}
