#include "posix.h"

#include <string.h>
#include <windows.h>

__attribute__((constructor)) static void open_files_as_binary(void) {
    _fmode = _O_BINARY;
}

int rename_replacing(const char *from, const char *to) {
    return MoveFileExA(from, to, MOVEFILE_REPLACE_EXISTING) ? 0 : -1;
}

/* As Windows 10 does on NTFS. Wine 8 goes on showing and opening a deleted file until it is closed. */
int unlink_at_once(const char *path) {
    static unsigned count;
    char hidden[MAX_PATH];
    snprintf(hidden, sizeof hidden, "%s/hansa-deleted-%lu-%u", getenv("TEMP"), GetCurrentProcessId(),
             count++);
    DWORD attributes = GetFileAttributesA(path);
    return !(attributes & FILE_ATTRIBUTE_DIRECTORY) && MoveFileA(path, hidden) && DeleteFileA(hidden) ? 0
                                                                                                      : -1;
}

int empty_folder(const char *path) {
    char inner[MAX_PATH];
    WIN32_FIND_DATAA next;
    snprintf(inner, sizeof inner, "%s/*", path);
    HANDLE search = FindFirstFileA(inner, &next);
    int failures = search == INVALID_HANDLE_VALUE;
    for (BOOL has_more = !failures; has_more; has_more = FindNextFileA(search, &next)) {
        if (strcmp(next.cFileName, ".") == 0 || strcmp(next.cFileName, "..") == 0)
            continue;
        snprintf(inner, sizeof inner, "%s/%s", path, next.cFileName);
        failures += next.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY
                        ? empty_folder(inner) || !RemoveDirectoryA(inner)
                        : !DeleteFileA(inner);
    }
    FindClose(search);
    return failures;
}

/* The C library's would lie at the top of the drive. */
FILE *temporary_file(void) {
    char path[MAX_PATH];
    return GetTempFileNameA(getenv("TEMP"), "han", 0, path) ? fopen(path, "w+bD") : NULL;
}

char *mkdtemp(char *pattern) {
    sprintf(pattern + strlen(pattern) - strlen("XXXXXX"), "%06lx",
            (GetCurrentProcessId() ^ GetTickCount() << 8) & 0xFFFFFF);
    return _mkdir(pattern) ? NULL : pattern;
}

int futimens(int fd, const struct timespec times[2]) {
    ULONGLONG ticks = ((ULONGLONG)times[1].tv_sec + 11644473600) * 10000000;
    FILETIME written = {(DWORD)ticks, (DWORD)(ticks >> 32)};
    return SetFileTime((HANDLE)_get_osfhandle(fd), NULL, NULL, &written) ? 0 : -1;
}

void *memrchr(const void *memory, int wanted, size_t size) {
    while (size--)
        if (((const char *)memory)[size] == wanted)
            return (char *)memory + size;
    return NULL;
}

int glob(const char *pattern, int flags, void *on_error, glob_t *found) {
    (void)flags, (void)on_error;
    WIN32_FIND_DATAA next;
    HANDLE search = FindFirstFileA(pattern, &next);
    if (search == INVALID_HANDLE_VALUE)
        return -1;
    found->gl_pathc = 0;
    do {
        if (found->gl_pathc == sizeof found->gl_pathv / sizeof *found->gl_pathv)
            abort();
        if (*next.cFileName != '.')
            snprintf(found->gl_pathv[found->gl_pathc++], PATH_MAX, "%.*s/%s",
                     (int)(strrchr(pattern, '/') - pattern), pattern, next.cFileName);
    } while (FindNextFileA(search, &next));
    FindClose(search);
    return 0;
}

void *map_between_guards(size_t size) {
    char *mapping = VirtualAlloc(NULL, size + 2 * (size_t)PAGE_SIZE, MEM_RESERVE, PAGE_NOACCESS);
    return mapping ? VirtualAlloc(mapping + PAGE_SIZE, size, MEM_COMMIT, PAGE_READWRITE) : NULL;
}

void unmap_between_guards(void *start) {
    VirtualFree((char *)start - PAGE_SIZE, 0, MEM_RELEASE);
}
