#include "os/windows/paths.h"

#include "os/names.h"

#include <stdio.h>
#include <string.h>
#include <wchar.h>

static int widen(const char *text, wchar_t *wide) {
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide, PATH_CAPACITY))
        return last_error();
    while ((wide = wcschr(wide, L'/')))
        *wide = L'\\';
    return 0;
}

int hansa_widen_text(const char *text, wide_path *wide) {
    return widen(text, wide->text);
}

int hansa_narrow_path(const wchar_t *wide, size_t length, char path[PATH_CAPACITY]) {
    int size = length ? WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, wide, (int)length, path,
                                            PATH_CAPACITY - 1, NULL, NULL)
                      : 0;
    path[size] = '\0';
    if (length && !size)
        return last_error();
    use_slashes(path);
    if (strncmp(path, "/\?\?/", 4) == 0)
        path[1] = '/';
    size_t skipped = strncmp(path, "//?/UNC/", 8) == 0                            ? 6
                     : strncmp(path, "//?/", 4) == 0 && path[4] && path[5] == ':' ? 4
                                                                                  : 0;
    memmove(path, path + skipped, (size_t)size + 1 - skipped);
    if (skipped == 6)
        path[0] = '/';
    return 0;
}

bool hansa_names_device(const char *path) {
    const char *name = hansa_has_namespace(path) ? path + 4 : path;
    return !_stricmp(name, "NUL") ||
           (name != path && !_strnicmp(name, "pipe", 4) && hansa_is_separator(name[4]));
}

/* The folder that a path starts from, as a full path. `root` is the length of the path's own root. */
static int find_start(const char *path, size_t root, char start[PATH_CAPACITY]) {
    bool is_full = root > 2;
    snprintf(start, PATH_CAPACITY, "%.*s", root ? (int)root : 1, root ? path : ".");
    if (is_full)
        return 0;
    wchar_t given[PATH_CAPACITY];
    wchar_t full[PATH_CAPACITY];
    int error = widen(start, given);
    DWORD length = error ? 0 : GetFullPathNameW(given, PATH_CAPACITY, full, NULL);
    if (!length)
        return error ? error : last_error();
    return length < PATH_CAPACITY ? hansa_narrow_path(full, length, start) : ENAMETOOLONG;
}

/* ".." takes back the name before it, even that of a link, as everywhere in Windows. */
static int append_names(char full[PATH_CAPACITY], const char *names) {
    size_t root = hansa_root_length(full);
    size_t size = strlen(full);
    if (root == size && !hansa_is_separator(full[size - 1]))
        full[root++, size++] = '/';
    for (size_t length = 0; *names; names += length + (names[length] != '\0')) {
        length = strcspn(names, "/\\");
        if (length > 2 || memcmp(names, "..", length) != 0) {
            if (!hansa_can_hold_name(names, length))
                return BAD_NAME;
            if (size + length + 2 > PATH_CAPACITY)
                return ENAMETOOLONG;
            if (!hansa_is_separator(full[size - 1]))
                full[size++] = '/';
            memcpy(full + size, names, length);
            size += length;
        } else if (length == 2) {
            while (size > root && full[--size] != '/')
                ;
        }
    }
    full[size] = '\0';
    return 0;
}

static int make_full(const char *path, char full[PATH_CAPACITY]) {
    if (!*path)
        return ENOENT;
    size_t root = hansa_root_length(path);
    int error = root < PATH_CAPACITY - 1 ? find_start(path, root, full) : ENAMETOOLONG;
    return error ? error : strlen(full) < PATH_CAPACITY - 1 ? append_names(full, path + root) : ENAMETOOLONG;
}

static int widen_full(const char *full, wide_path *wide) {
    bool is_share = !hansa_has_namespace(full) && hansa_is_separator(*full);
    wcscpy(wide->text, is_share ? L"\\\\?\\UNC" : L"\\\\?\\");
    return widen(full + (hansa_has_namespace(full) ? 4 : is_share), wide->text + wcslen(wide->text));
}

int hansa_widen_path(const char *path, wide_path *wide) {
    if (hansa_names_device(path))
        return widen_full(path, wide);
    char full[PATH_CAPACITY];
    int error = make_full(path, full);
    return error ? error : widen_full(full, wide);
}

int hansa_widen_new_path(const char *path, wide_path *wide) {
    char full[PATH_CAPACITY];
    int error = make_full(path, full);
    if (error)
        return error;
    const char *slash = strrchr(full, '/');
    return !slash || hansa_allows_names(slash + 1) ? widen_full(full, wide) : BAD_NAME;
}

int hansa_open_wide(const wide_path *wide, DWORD access, DWORD flags, HANDLE *handle) {
    *handle = CreateFileW(wide->text, access, SHARE_ALL, NULL, OPEN_EXISTING,
                          flags | FILE_FLAG_BACKUP_SEMANTICS, NULL);
    return error_unless(*handle != INVALID_HANDLE_VALUE);
}

int hansa_open_handle(const char *path, DWORD access, DWORD flags, HANDLE *handle) {
    wide_path wide;
    int error = hansa_widen_path(path, &wide);
    return error ? error : hansa_open_wide(&wide, access, flags, handle);
}

int hansa_path_of_handle(HANDLE handle, wide_path *wide) {
    DWORD length = GetFinalPathNameByHandleW(handle, wide->text, PATH_CAPACITY, VOLUME_NAME_DOS);
    return !length ? last_error() : length < PATH_CAPACITY ? 0 : ENAMETOOLONG;
}

/* This also turns a short name, such as MODEL~1.HAN, into the long one. */
void hansa_spell_as_stored(char path[PATH_CAPACITY]) {
    char *slash = strrchr(path, '/');
    wide_path wide;
    WIN32_FIND_DATAW found;
    char name[PATH_CAPACITY];
    if (!slash || !slash[1] || slash[strlen(slash) - 1] == '.' || hansa_widen_path(path, &wide))
        return;
    HANDLE search = FindFirstFileExW(wide.text, FindExInfoBasic, &found, FindExSearchNameMatch, NULL, 0);
    if (search == INVALID_HANDLE_VALUE)
        return;
    FindClose(search);
    if (!hansa_narrow_path(found.cFileName, wcslen(found.cFileName), name) &&
        strlen(name) < (size_t)(path + PATH_CAPACITY - (slash + 1)))
        memcpy(slash + 1, name, strlen(name) + 1);
}

/* Paths are compared as text, and not every driver gives a final path in the spelling that it stores. */
static int spell_all_as_stored(const char *full, char resolved[PATH_CAPACITY]) {
    size_t at = hansa_root_length(full);
    snprintf(resolved, PATH_CAPACITY, "%.*s", (int)at, full);
    use_slashes(resolved);
    if (resolved[1] == ':')
        resolved[0] &= ~' ';
    int error = append_names(resolved, "");
    for (size_t length = 0; !error && full[at]; at += length + (full[at + length] != '\0')) {
        char name[PATH_CAPACITY];
        length = strcspn(full + at, "/");
        snprintf(name, sizeof name, "%.*s", (int)length, full + at);
        if (!(error = append_names(resolved, name)))
            hansa_spell_as_stored(resolved);
    }
    return error;
}

/* The drivers of some RAM disks and cloud drives cannot give a final path. Those have no links either. */
int hansa_resolve(const char *path, char resolved[PATH_CAPACITY]) {
    HANDLE handle = NULL;
    wide_path final;
    char full[PATH_CAPACITY];
    int error = hansa_names_device(path) ? ENOENT : hansa_open_handle(path, 0, 0, &handle);
    if (error)
        return error;
    error = hansa_path_of_handle(handle, &final);
    CloseHandle(handle);
    if (error != ENAMETOOLONG)
        error = error ? make_full(path, full) : hansa_narrow_path(final.text, wcslen(final.text), full);
    return error ? error : spell_all_as_stored(full, resolved);
}

/* A server of another system may list a name with a backslash in it, which would pass for a path. */
static int visit_found(const wchar_t *wide, name_visitor *visit, void *user) {
    char name[PATH_CAPACITY];
    if (wcscmp(wide, L".") == 0 || wcscmp(wide, L"..") == 0)
        return 0;
    int error = wcspbrk(wide, L"/\\") ? BAD_NAME : hansa_narrow_path(wide, wcslen(wide), name);
    return error ? error : visit(user, name);
}

int hansa_list(const char *path, name_visitor *visit, void *user) {
    wide_path wide;
    WIN32_FIND_DATAW found;
    int error = hansa_widen_path(path, &wide);
    if (error)
        return error;
    size_t length = wcslen(wide.text);
    if (length >= PATH_CAPACITY)
        return ENAMETOOLONG;
    wcscpy(wide.text + length, wide.text[length - 1] == L'\\' ? L"*" : L"\\*");
    HANDLE search = FindFirstFileExW(wide.text, FindExInfoBasic, &found, FindExSearchNameMatch, NULL, 0);
    /* An empty drive has not even "." in it. */
    if (search == INVALID_HANDLE_VALUE)
        return GetLastError() == ERROR_FILE_NOT_FOUND ? 0 : last_error();
    while (!(error = visit_found(found.cFileName, visit, user)) && FindNextFileW(search, &found))
        ;
    if (!error && GetLastError() != ERROR_NO_MORE_FILES)
        error = last_error();
    FindClose(search);
    return error;
}
