#include "os/windows/changes.h"

#include "os/names.h"
#include "os/windows/facts.h"

#include <stdio.h>
#include <string.h>
#include <wchar.h>

/* Since Windows 10, NTFS can replace or delete a file that is open, as POSIX does. MinGW's headers lack the
 * names for that. */
enum { DISPOSITION_WITH_FLAGS = 21, RENAME_WITH_FLAGS = 22 };
enum { DOES_DELETE = 1, DOES_REPLACE = 1, AS_IN_POSIX = 2 };
enum { DELETES_READ_ONLY = 0x10, REPLACES_READ_ONLY = 0x40 };

typedef struct rename_request {
    DWORD flags;
    HANDLE folder;
    DWORD name_size;
    wide_path name;
} rename_request;

/* Virus scanners and indexers open each new file for a moment. The waits add up to about a second. */
static bool waits_to_retry(int error, int *tries) {
    enum { MOST_TRIES = 10 };
    if (error != EBUSY || *tries == MOST_TRIES)
        return false;
    Sleep(1U << (*tries)++);
    return true;
}

/* A new folder takes the access rights of its parent. */
int hansa_make_folder(const char *path, uint32_t permissions) {
    (void)permissions;
    wide_path wide;
    int error = hansa_widen_new_path(path, &wide);
    return error ? error : error_unless(CreateDirectoryW(wide.text, NULL));
}

static int open_to_move(const wide_path *wide, DWORD more_access, HANDLE *handle) {
    return hansa_open_wide(wide, DELETE | more_access, FILE_FLAG_OPEN_REPARSE_POINT, handle);
}

static bool can_move(const wide_path *wide) {
    HANDLE handle = NULL;
    return !open_to_move(wide, 0, &handle) && CloseHandle(handle);
}

static bool is_folder_at(const wide_path *wide) {
    DWORD attributes = GetFileAttributesW(wide->text);
    return attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY;
}

static bool replace_as_in_posix(const wide_path *from, const wide_path *to) {
    rename_request request = {DOES_REPLACE | AS_IN_POSIX | REPLACES_READ_ONLY, NULL,
                              (DWORD)(wcslen(to->text) * sizeof(wchar_t)), *to};
    HANDLE handle = NULL;
    if (open_to_move(from, 0, &handle))
        return false;
    bool is_done = SetFileInformationByHandle(handle, (FILE_INFO_BY_HANDLE_CLASS)RENAME_WITH_FLAGS, &request,
                                              sizeof request);
    CloseHandle(handle);
    return is_done;
}

/* Windows says "access denied" for a target that is open, and for a folder in which any file is open. */
static int rename_once(const wide_path *from, const wide_path *to, bool replaces) {
    int error = error_unless(MoveFileExW(
        from->text, to->text, MOVEFILE_WRITE_THROUGH | (replaces ? MOVEFILE_REPLACE_EXISTING : 0)));
    if (error != EACCES)
        return error;
    if (is_folder_at(from))
        return can_move(from) ? EBUSY : error;
    if (!replaces || is_folder_at(to))
        return error;
    if (replace_as_in_posix(from, to))
        return 0;
    HANDLE target = NULL;
    if ((error = open_to_move(to, 0, &target)))
        return error == EBUSY ? error : EACCES;
    CloseHandle(target);
    return ETXTBSY;
}

int hansa_rename(const char *from, const char *to, rename_mode mode) {
    if (mode == RENAME_SWAPPING)
        return ENOTSUP;
    wide_path old_name;
    wide_path new_name;
    int error = hansa_widen_path(from, &old_name);
    if (error || (error = hansa_widen_new_path(to, &new_name)))
        return error;
    /* A folder never replaces anything here. */
    bool replaces = mode == RENAME_REPLACING && !is_folder_at(&old_name);
    for (int tries = 0; waits_to_retry(error = rename_once(&old_name, &new_name, replaces), &tries);)
        ;
    return error;
}

int hansa_add_name(const char *path, const char *new_name) {
    wide_path file;
    wide_path name;
    int error = hansa_widen_path(path, &file);
    if (error || (error = hansa_widen_new_path(new_name, &name)))
        return error;
    return error_unless(CreateHardLinkW(name.text, file.text, NULL));
}

/* A link must say whether it leads to a folder. One to something that is not there yet is taken to be for a
 * file, unless its text ends in a dot or a slash. */
static bool leads_to_folder(const char *text, const char *path) {
    size_t folder_length = hansa_root_length(text) ? 0 : strlen(path);
    char target[2 * PATH_CAPACITY];
    file_facts facts;
    snprintf(target, sizeof target, "%.*s%s%s", (int)folder_length, path, folder_length ? "/../" : "", text);
    return hansa_describe(target, true, &facts) ? *text && strchr("./", text[strlen(text) - 1])
                                                : facts.kind == IS_FOLDER;
}

int hansa_make_link(const char *text, const char *path) {
    enum { IN_DEVELOPER_MODE = 2 };
    wide_path link;
    wide_path target;
    int error = hansa_widen_new_path(path, &link);
    if (error || (error = hansa_widen_text(text, &target)))
        return error;
    DWORD flags = IN_DEVELOPER_MODE | (leads_to_folder(text, path) ? SYMBOLIC_LINK_FLAG_DIRECTORY : 0);
    if (!CreateSymbolicLinkW(link.text, target.text, flags))
        return last_error();
    /* Wine 8 reports success, and makes nothing. */
    return GetFileAttributesW(link.text) == INVALID_FILE_ATTRIBUTES ? ENOTSUP : 0;
}

static bool delete_on_close(HANDLE handle) {
    FILE_DISPOSITION_INFO wish = {TRUE};
    return SetFileInformationByHandle(handle, FileDispositionInfo, &wish, sizeof wish);
}

/* The mark belongs to all the names of a file, so the others get it back. */
static int delete_read_only(const wide_path *wide) {
    HANDLE handle = NULL;
    FILE_BASIC_INFO old;
    int error = open_to_move(wide, FILE_READ_ATTRIBUTES | FILE_WRITE_ATTRIBUTES, &handle);
    if (error)
        return error;
    FILE_BASIC_INFO marks = {.FileAttributes = FILE_ATTRIBUTE_NORMAL};
    error = error_unless(GetFileInformationByHandleEx(handle, FileBasicInfo, &old, sizeof old) &&
                         SetFileInformationByHandle(handle, FileBasicInfo, &marks, sizeof marks));
    if (!error) {
        error = error_unless(delete_on_close(handle));
        marks.FileAttributes = old.FileAttributes;
        SetFileInformationByHandle(handle, FileBasicInfo, &marks, sizeof marks);
    }
    CloseHandle(handle);
    return error;
}

/* Where POSIX's way is not to be had, the name stays until the last program has closed the file. */
static int remove_once(const wide_path *wide) {
    HANDLE handle = NULL;
    DWORD flags = DOES_DELETE | AS_IN_POSIX | DELETES_READ_ONLY;
    int error = open_to_move(wide, 0, &handle);
    if (error)
        return error;
    error = error_unless(SetFileInformationByHandle(handle, (FILE_INFO_BY_HANDLE_CLASS)DISPOSITION_WITH_FLAGS,
                                                    &flags, sizeof flags) ||
                         delete_on_close(handle));
    CloseHandle(handle);
    return error == EACCES ? delete_read_only(wide) : error;
}

/* Windows would delete either kind, where POSIX refuses the one that was not asked for. */
int hansa_remove(const char *path, bool is_folder) {
    wide_path wide;
    file_facts facts;
    int error = hansa_describe(path, false, &facts);
    if (error || (error = hansa_widen_path(path, &wide)))
        return error;
    if (is_folder != (facts.kind == IS_FOLDER))
        return is_folder ? ENOTDIR : EISDIR;
    for (int tries = 0; waits_to_retry(error = remove_once(&wide), &tries);)
        ;
    return error;
}
