/* A descriptor is the C library's, so that a caller can hand us its own. All reading and writing goes to the
 * handle behind it, and so is binary whatever the descriptor's mode. */
#include "os/files.h"

#include "os/clock.h"
#include "os/windows/changes.h"
#include "os/windows/facts.h"

#include <fcntl.h>
#include <io.h>
#include <wchar.h>

/* A descriptor that the process was started without has the handle -2. */
static HANDLE handle_of(int fd) {
    intptr_t handle = fd < 0 ? -1 : _get_osfhandle(fd);
    return handle == -2 ? INVALID_HANDLE_VALUE : (HANDLE)handle;
}

static int take_handle(HANDLE handle, int *fd) {
    if (handle == INVALID_HANDLE_VALUE)
        return last_error();
    if ((*fd = _open_osfhandle((intptr_t)handle, _O_BINARY | _O_NOINHERIT)) >= 0)
        return 0;
    CloseHandle(handle);
    return EMFILE;
}

/* A new file takes the access rights of its folder, so a private one is like any other. */
static int open_file(const char *path, open_mode mode, int *fd) {
    wide_path wide;
    bool creates = mode != OPEN_TO_READ && mode != OPEN_TO_WRITE;
    *fd = NO_FILE;
    int error = (creates ? hansa_widen_new_path : hansa_widen_path)(path, &wide);
    if (error)
        return error;
    DWORD access = (mode == OPEN_TO_WRITE ? 0 : GENERIC_READ) | (mode == OPEN_TO_READ ? 0 : GENERIC_WRITE);
    /* A read moves the position, so writes must go to the end by themselves. */
    if (mode == CREATE_SPOOL)
        access = GENERIC_READ | (FILE_GENERIC_WRITE & ~(DWORD)FILE_WRITE_DATA);
    /* Without its flag, creating would follow a link that leads to nothing. */
    DWORD flags = creates ? FILE_FLAG_OPEN_REPARSE_POINT : FILE_FLAG_BACKUP_SEMANTICS;
    error = take_handle(
        CreateFileW(wide.text, access, SHARE_ALL, NULL, creates ? CREATE_NEW : OPEN_EXISTING, flags, NULL),
        fd);
    /* That is how Windows says that a folder has the name. */
    return error == EACCES && creates && GetFileAttributesW(wide.text) != INVALID_FILE_ATTRIBUTES ? EEXIST
                                                                                                  : error;
}

static int close_file(int fd) {
    return _close(fd) == 0 ? 0 : errno;
}

/* Pipes and network drives refuse much larger calls. */
static DWORD one_helping(size_t size) {
    enum { LARGEST = 16 << 20 };
    return size < LARGEST ? (DWORD)size : LARGEST;
}

static int read_from(int fd, OVERLAPPED *place, void *out, size_t capacity, size_t *size) {
    HANDLE handle = handle_of(fd);
    DWORD got = 0;
    BOOL succeeded = FALSE;
    /* A writer can send a pipe an empty message, which is not its end. */
    while ((succeeded = ReadFile(handle, out, one_helping(capacity), &got, place)) && !got && capacity &&
           PeekNamedPipe(handle, NULL, 0, NULL, NULL, NULL))
        ;
    DWORD code = succeeded ? ERROR_SUCCESS : GetLastError();
    *size = got;
    if (succeeded || code == ERROR_HANDLE_EOF || code == ERROR_BROKEN_PIPE || code == ERROR_MORE_DATA)
        return 0;
    file_facts facts;
    return !hansa_describe_handle(handle, &facts) && facts.kind == IS_FOLDER ? EISDIR : hansa_errno_for(code);
}

static int read_next(int fd, void *out, size_t capacity, size_t *size) {
    return read_from(fd, NULL, out, capacity, size);
}

/* Unlike pread(), this moves the descriptor's position. */
static int read_at(int fd, uint64_t offset, void *out, size_t capacity, size_t *size) {
    OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    return read_from(fd, &place, out, capacity, size);
}

static int write_all(int fd, const void *data, size_t size) {
    DWORD put = 0;
    for (size_t done = 0; done < size; done += put) {
        if (!WriteFile(handle_of(fd), (const char *)data + done, one_helping(size - done), &put, NULL))
            return last_error();
        if (!put)
            return ENOSPC;
    }
    return 0;
}

static int tell_position(int fd, uint64_t *offset) {
    LARGE_INTEGER position = {0};
    int error = error_unless(SetFilePointerEx(handle_of(fd), position, &position, FILE_CURRENT));
    *offset = (uint64_t)position.QuadPart;
    return error;
}

/* ReOpenFile() does not take folders. */
static int open_again(int fd, DWORD access, DWORD flags, HANDLE *handle) {
    wide_path wide;
    int error = hansa_path_of_handle(handle_of(fd), &wide);
    return error ? error : hansa_open_wide(&wide, access, flags, handle);
}

static int flush_and_close(HANDLE handle) {
    int error = error_unless(FlushFileBuffers(handle));
    CloseHandle(handle);
    return error;
}

/* Windows may stamp a written file again as it is closed, which would look like another program's change. It
 * does not once the time has been set. */
static void keep_write_time(HANDLE handle) {
    FILETIME written;
    if (GetFileTime(handle, NULL, NULL, &written))
        SetFileTime(handle, NULL, NULL, &written);
}

/* Flushing needs the right to write. A file that we may not write counts as one on a read-only disk. */
static int sync_file(int fd) {
    HANDLE handle = handle_of(fd);
    int error = error_unless(FlushFileBuffers(handle));
    if (!error)
        keep_write_time(handle);
    if (error == EACCES)
        error = open_again(fd, FILE_APPEND_DATA, 0, &handle) ? EROFS : flush_and_close(handle);
    return error == ENOTSUP ? EINVAL : error;
}

/* A folder is opened for writing with the right to add a file or a folder. Not every file system can flush
 * one, but each rename has been written through. */
static int sync_folder(const char *path) {
    HANDLE handle = NULL;
    int error = hansa_open_handle(path, FILE_ADD_FILE, 0, &handle);
    if (error == EACCES)
        error = hansa_open_handle(path, FILE_ADD_SUBDIRECTORY, 0, &handle);
    if (!error)
        error = flush_and_close(handle);
    return error == ENOTSUP || error == EINVAL || error == EACCES || error == EBUSY ? 0 : error;
}

static int describe_open(int fd, file_facts *facts) {
    return hansa_describe_handle(handle_of(fd), facts);
}

/* Locks bind readers too, so this one lies far beyond the end of the file. */
static int open_locked(const char *path, int *fd) {
    wide_path wide;
    *fd = NO_FILE;
    int error = hansa_widen_new_path(path, &wide);
    if (error || (error = take_handle(CreateFileW(wide.text, GENERIC_READ | GENERIC_WRITE, SHARE_ALL, NULL,
                                                  OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT, NULL),
                                      fd)))
        return error == EACCES ? ENOTSUP : error;
    OVERLAPPED place = {.Offset = INT32_MAX - 1};
    error = error_unless(
        LockFileEx(handle_of(*fd), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &place));
    if (!error)
        return 0;
    close_file(*fd);
    *fd = NO_FILE;
    if (error == EBUSY)
        return EWOULDBLOCK;
    hansa_remove(path, false);
    return ENOTSUP;
}

/* Of all the permissions, only a file's read-only mark has a counterpart. */
static void copy_access(int fd, const file_facts *from) {
    FILE_BASIC_INFO marks = {.FileAttributes = FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_ARCHIVE};
    if (from->kind == IS_FILE && !(from->permissions & 0200))
        SetFileInformationByHandle(handle_of(fd), FileBasicInfo, &marks, sizeof marks);
}

static void copy_times(int fd, const file_facts *from) {
    FILE_BASIC_INFO times = {.LastAccessTime.QuadPart = ticks_from_time(from->accessed),
                             .LastWriteTime.QuadPart = ticks_from_time(from->modified)};
    HANDLE again = NULL;
    if (SetFileInformationByHandle(handle_of(fd), FileBasicInfo, &times, sizeof times) ||
        open_again(fd, FILE_WRITE_ATTRIBUTES, 0, &again))
        return;
    SetFileInformationByHandle(again, FileBasicInfo, &times, sizeof times);
    CloseHandle(again);
}

static void set_permissions(const char *path, uint32_t permissions) {
    (void)path, (void)permissions;
}

/* NTFS empties a file's cache, if it can, when the file is opened without one. */
static void drop_cached(int fd) {
    HANDLE uncached = NULL;
    if (!open_again(fd, GENERIC_READ, FILE_FLAG_NO_BUFFERING, &uncached))
        CloseHandle(uncached);
}

static void expect_read(int fd, uint64_t offset, uint64_t size) {
    (void)fd, (void)offset, (void)size;
}

/* _isatty() would take NUL for a terminal. */
static bool is_terminal(int fd) {
    DWORD mode = 0;
    return GetConsoleMode(handle_of(fd), &mode);
}

static bool is_being_written(const char *path) {
    wide_path wide;
    if (hansa_widen_path(path, &wide))
        return false;
    HANDLE handle = CreateFileW(wide.text, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL,
                                OPEN_EXISTING, 0, NULL);
    if (handle == INVALID_HANDLE_VALUE)
        return GetLastError() == ERROR_SHARING_VIOLATION;
    CloseHandle(handle);
    return false;
}

static const file_calls windows_calls = {.open = open_file,
                                         .close = close_file,
                                         .read = read_next,
                                         .read_at = read_at,
                                         .write = write_all,
                                         .tell = tell_position,
                                         .sync = sync_file,
                                         .sync_folder = sync_folder,
                                         .describe = hansa_describe,
                                         .describe_open = describe_open,
                                         .list = hansa_list,
                                         .resolve = hansa_resolve,
                                         .spell_as_stored = hansa_spell_as_stored,
                                         .make_folder = hansa_make_folder,
                                         .rename = hansa_rename,
                                         .add_name = hansa_add_name,
                                         .make_link = hansa_make_link,
                                         .read_link = hansa_read_link,
                                         .open_locked = open_locked,
                                         .remove = hansa_remove,
                                         .copy_access = copy_access,
                                         .copy_times = copy_times,
                                         .set_permissions = set_permissions,
                                         .drop_cached = drop_cached,
                                         .expect_read = expect_read,
                                         .await_later_stamps = hansa_await_later_stamps,
                                         .is_terminal = is_terminal,
                                         .is_being_written = is_being_written,
                                         .never_swaps = true,
                                         .stamps_lag = true};

const file_calls *hansa_os = &windows_calls;

const char *hansa_temporary_folder(void) {
    static _Thread_local char folder[PATH_CAPACITY];
    wchar_t wide[PATH_CAPACITY];
    DWORD length = GetEnvironmentVariableW(L"TMPDIR", wide, PATH_CAPACITY);
    if (!length)
        length = GetTempPathW(PATH_CAPACITY, wide);
    return length && length < PATH_CAPACITY && !hansa_narrow_path(wide, length, folder) ? folder : ".";
}
