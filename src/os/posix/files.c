#include "os/files.h"

#include "os/clock.h"
#include "os/posix/own_calls.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static_assert(PATH_CAPACITY >= PATH_MAX, "realpath() must fit");

/* macOS refuses to move 2 GiB in one call. */
static size_t one_helping(size_t size) {
    enum { LARGEST = 1 << 30 };
    return size < LARGEST ? size : LARGEST;
}

static int error_of(int result) {
    return result < 0 ? errno : 0;
}

static int open_file(const char *path, open_mode mode, int *fd) {
    int flags = mode == OPEN_TO_READ    ? O_RDONLY
                : mode == OPEN_TO_WRITE ? O_WRONLY
                                        : O_RDWR | O_CREAT | O_EXCL;
    *fd = (int)UNINTERRUPTED(open(path, flags | O_CLOEXEC, mode == CREATE_USUAL ? 0666 : 0600));
    return error_of(*fd);
}

static int close_file(int fd) {
    return error_of(close(fd));
}

static int count_read(ssize_t got, size_t *size) {
    *size = got > 0 ? (size_t)got : 0;
    return got < 0 ? errno : 0;
}

static int read_next(int fd, void *out, size_t capacity, size_t *size) {
    return count_read(UNINTERRUPTED(read(fd, out, one_helping(capacity))), size);
}

static int read_at(int fd, uint64_t offset, void *out, size_t capacity, size_t *size) {
    return count_read(UNINTERRUPTED(pread(fd, out, one_helping(capacity), (off_t)offset)), size);
}

static int write_all(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t put = UNINTERRUPTED(write(fd, (const char *)data + done, one_helping(size - done)));
        if (put <= 0)
            return put ? errno : ENOSPC;
        done += (size_t)put;
    }
    return 0;
}

static int tell(int fd, uint64_t *offset) {
    off_t position = lseek(fd, 0, SEEK_CUR);
    *offset = (uint64_t)position;
    return position < 0 ? errno : 0;
}

static int sync_file(int fd) {
    return error_of(hansa_flush_to_disk(fd));
}

static int sync_folder(const char *path) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int error = sync_file(fd);
    close(fd);
    /* That is a file system's way of saying that its folders need no syncing. */
    return error == EINVAL ? 0 : error;
}

static file_time time_of(struct timespec time) {
    return (file_time){time.tv_sec, time.tv_nsec};
}

static int take_facts(int result, const struct stat *status, file_facts *facts) {
    *facts = (file_facts){.kind = IS_MISSING};
    if (result < 0)
        return errno;
    mode_t mode = status->st_mode;
    uint64_t size = (uint64_t)status->st_size;
    /* Some file systems count no blocks at all. */
    uint64_t room = (uint64_t)status->st_blocks * 512;
    *facts = (file_facts){.kind = S_ISREG(mode)                     ? IS_FILE
                                  : S_ISDIR(mode)                   ? IS_FOLDER
                                  : S_ISLNK(mode)                   ? IS_LINK
                                  : S_ISFIFO(mode) || S_ISCHR(mode) ? IS_STREAM
                                                                    : IS_OTHER,
                          .permissions = mode & 0777,
                          .owner = status->st_uid,
                          .group = status->st_gid,
                          .device = (uint64_t)status->st_dev,
                          .inode = status->st_ino,
                          .name_count = status->st_nlink,
                          .size = size,
                          .room = room && room < size ? room : size,
                          .touched = time_of(STAMP_OF(status, c)),
                          .accessed = time_of(STAMP_OF(status, a)),
                          .modified = time_of(STAMP_OF(status, m))};
    return 0;
}

static int describe(const char *path, bool follows_links, file_facts *facts) {
    struct stat status;
    return take_facts(follows_links ? stat(path, &status) : lstat(path, &status), &status, facts);
}

static int describe_open(int fd, file_facts *facts) {
    struct stat status;
    return take_facts(fstat(fd, &status), &status, facts);
}

static int list(const char *path, name_visitor *visit, void *user) {
    DIR *folder = opendir(path);
    if (!folder)
        return errno;
    int error = 0;
    for (const struct dirent *next; !error;) {
        errno = 0;
        if (!(next = readdir(folder))) {
            error = errno;
            break;
        }
        if (strcmp(next->d_name, ".") != 0 && strcmp(next->d_name, "..") != 0)
            error = visit(user, next->d_name);
    }
    closedir(folder);
    return error;
}

static int resolve(const char *path, char resolved[PATH_CAPACITY]) {
    return realpath(path, resolved) ? 0 : errno;
}

static int make_folder(const char *path, uint32_t permissions) {
    return error_of(mkdir(path, (mode_t)permissions));
}

/* File systems and sandboxes have many ways of saying so. */
static int unsupported_as_one(int error) {
    return error == EINVAL || error == ENOSYS || error == EPERM || error == EMLINK || error == EOPNOTSUPP
               ? ENOTSUP
               : error;
}

static int rename_path(const char *from, const char *to, rename_mode mode) {
    if (mode == RENAME_REPLACING)
        return error_of(rename(from, to));
    return unsupported_as_one(error_of(hansa_rename_with_care(from, to, mode)));
}

static int add_name(const char *path, const char *new_name) {
    return unsupported_as_one(error_of(linkat(AT_FDCWD, path, AT_FDCWD, new_name, 0)));
}

static int make_link(const char *text, const char *path) {
    return error_of(symlink(text, path));
}

static int read_link(const char *path, char text[PATH_CAPACITY]) {
    ssize_t size = readlink(path, text, PATH_CAPACITY - 1);
    text[size > 0 ? size : 0] = '\0';
    return size < 0 ? errno : 0;
}

static int open_locked(const char *path, int *fd) {
    *fd = (int)UNINTERRUPTED(open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
    if (*fd < 0)
        return errno == EACCES ? ENOTSUP : errno;
    int error = error_of(flock(*fd, LOCK_EX | LOCK_NB));
    if (!error)
        return 0;
    close(*fd);
    *fd = NO_FILE;
    if (error == EWOULDBLOCK)
        return error;
    unlink(path);
    return ENOTSUP;
}

static int remove_path(const char *path, bool is_folder) {
    return error_of(is_folder ? rmdir(path) : unlink(path));
}

/* Only root may give a file away, but others may still be able to keep its group. */
static void copy_access(int fd, const file_facts *from) {
    bool same_group = fchown(fd, from->owner, from->group) == 0 || fchown(fd, (uid_t)-1, from->group) == 0;
    fchmod(fd, (mode_t)(from->permissions & (same_group ? 0777 : 0707)));
}

static void copy_times(int fd, const file_facts *from) {
    futimens(fd, (struct timespec[]){{from->accessed.seconds, from->accessed.nanoseconds},
                                     {from->modified.seconds, from->modified.nanoseconds}});
}

static void set_permissions(const char *path, uint32_t permissions) {
    chmod(path, (mode_t)permissions);
}

static bool is_terminal(int fd) {
    return isatty(fd);
}

static const file_calls posix_calls = {.open = open_file,
                                       .close = close_file,
                                       .read = read_next,
                                       .read_at = read_at,
                                       .write = write_all,
                                       .tell = tell,
                                       .sync = sync_file,
                                       .sync_folder = sync_folder,
                                       .describe = describe,
                                       .describe_open = describe_open,
                                       .list = list,
                                       .resolve = resolve,
                                       .spell_as_stored = hansa_spell_as_stored,
                                       .make_folder = make_folder,
                                       .rename = rename_path,
                                       .add_name = add_name,
                                       .make_link = make_link,
                                       .read_link = read_link,
                                       .open_locked = open_locked,
                                       .remove = remove_path,
                                       .copy_access = copy_access,
                                       .copy_times = copy_times,
                                       .set_permissions = set_permissions,
                                       .drop_cached = hansa_drop_cached,
                                       .expect_read = hansa_expect_read,
                                       .await_later_stamps = hansa_await_later_stamps,
                                       .is_terminal = is_terminal,
                                       .is_being_written = hansa_is_being_written};

const file_calls *hansa_os = &posix_calls;

const char *hansa_temporary_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : P_tmpdir;
}

const char *hansa_error_text(int error) {
    return strerror(error);
}
