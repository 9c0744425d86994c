/* Between the library's paths, which are UTF-8, and those of the Windows API. The calls that return an int
 * give 0 or an errno value. */
#ifndef HANSA_OS_WINDOWS_PATHS_H
#define HANSA_OS_WINDOWS_PATHS_H

#include "os/files.h"
#include "os/windows/errors.h"

/* It starts with \\?\, which lifts the limit of 260 characters. Windows then takes each name as it stands,
 * where it would otherwise drop final dots and spaces, and take some names for devices. */
typedef struct wide_path {
    wchar_t text[PATH_CAPACITY + 8];
} wide_path;

/* Whether it starts with \\?\ or \\.\, in either kind of slash. */
bool hansa_has_namespace(const char *path);

/* Whether a file can have this name at all, if only through a wide_path. */
bool hansa_can_hold_name(const char *name, size_t length);

/* NUL, or a named pipe. Opening a pipe only to look at it would take its client's place. */
bool hansa_names_device(const char *path);

int hansa_widen_path(const char *path, wide_path *wide);

/* For something that is to be made. It refuses a name that other programs could not open or delete. */
int hansa_widen_new_path(const char *path, wide_path *wide);

/* For the text of a link, which stays relative if it is. */
int hansa_widen_text(const char *text, wide_path *wide);

/* With forward slashes, and without \\?\ or \??\ where a drive or a share follows. */
int hansa_narrow_path(const wchar_t *wide, size_t length, char path[PATH_CAPACITY]);

/* Of a file or a folder, which others may go on reading, writing, renaming and deleting. */
int hansa_open_wide(const wide_path *wide, DWORD access, DWORD flags, HANDLE *handle);
int hansa_open_handle(const char *path, DWORD access, DWORD flags, HANDLE *handle);

int hansa_path_of_handle(HANDLE handle, wide_path *wide);

/* As in the table of calls. */
int hansa_resolve(const char *path, char resolved[PATH_CAPACITY]);
void hansa_spell_as_stored(char path[PATH_CAPACITY]);
int hansa_list(const char *path, name_visitor *visit, void *user);

#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

#endif
