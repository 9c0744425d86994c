#include "os/files.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <time.h>
#include <unistd.h>

static_assert(PATH_CAPACITY >= PATH_MAX, "realpath() must fit");

static int error_of(int result) {
    return result < 0 ? errno : 0;
}

static int open_file(const char *path, open_mode mode, int *fd) {
    int flags = mode == OPEN_TO_READ    ? O_RDONLY
                : mode == OPEN_TO_WRITE ? O_WRONLY
                                        : O_RDWR | O_CREAT | O_EXCL;
    *fd = (int)TEMP_FAILURE_RETRY(open(path, flags | O_CLOEXEC, mode == CREATE_USUAL ? 0666 : 0600));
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
    return count_read(TEMP_FAILURE_RETRY(read(fd, out, capacity)), size);
}

static int read_at(int fd, uint64_t offset, void *out, size_t capacity, size_t *size) {
    return count_read(TEMP_FAILURE_RETRY(pread(fd, out, capacity, (off_t)offset)), size);
}

static int write_all(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t put = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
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
    return error_of((int)TEMP_FAILURE_RETRY(fsync(fd)));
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
                          .device = status->st_dev,
                          .inode = status->st_ino,
                          .name_count = status->st_nlink,
                          .size = size,
                          .room = room && room < size ? room : size,
                          .touched = {status->st_ctim.tv_sec, status->st_ctim.tv_nsec},
                          .accessed = {status->st_atim.tv_sec, status->st_atim.tv_nsec},
                          .modified = {status->st_mtim.tv_sec, status->st_mtim.tv_nsec}};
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
    return error_of(mkdir(path, permissions));
}

/* File systems and sandboxes have many ways of saying so. */
static int unsupported_as_one(int error) {
    return error == EINVAL || error == ENOSYS || error == EPERM || error == EMLINK ? ENOTSUP : error;
}

static int rename_path(const char *from, const char *to, rename_mode mode) {
    if (mode == RENAME_REPLACING)
        return error_of(rename(from, to));
    return unsupported_as_one(error_of(renameat2(
        AT_FDCWD, from, AT_FDCWD, to, mode == RENAME_IF_FREE ? RENAME_NOREPLACE : RENAME_EXCHANGE)));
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
    *fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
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
    fchmod(fd, from->permissions & (same_group ? 0777 : 0707));
}

static void copy_times(int fd, const file_facts *from) {
    futimens(fd, (struct timespec[]){{from->accessed.seconds, from->accessed.nanoseconds},
                                     {from->modified.seconds, from->modified.nanoseconds}});
}

static void set_permissions(const char *path, uint32_t permissions) {
    chmod(path, permissions);
}

static void drop_cached(int fd) {
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

/* Linux fetches only the first few MiB of a range that is needed, and into small pages. Letting it read
 * further ahead by itself loads a model from disk a seventh faster. */
static void expect_read(int fd, uint64_t offset, uint64_t size) {
    enum { LONG_READ = 4 << 20 };
    posix_fadvise(fd, (off_t)offset, (off_t)size,
                  size > LONG_READ ? POSIX_FADV_SEQUENTIAL : POSIX_FADV_WILLNEED);
}

/* A step is at most the kernel's tick of 10 ms, or FAT's two seconds where stamps have no fraction. */
static void await_later_stamps(file_time touched) {
    const int64_t second = 1000000000;
    int64_t step = touched.nanoseconds ? second / 50 : 2 * second;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (touched.seconds < now.tv_sec - 2 || touched.seconds > now.tv_sec)
        return;
    int64_t left = step - ((now.tv_sec - touched.seconds) * second + now.tv_nsec - touched.nanoseconds);
    struct timespec wait = {left / second, left % second};
    if (left > 0)
        TEMP_FAILURE_RETRY(nanosleep(&wait, &wait));
}

static bool is_terminal(int fd) {
    return isatty(fd);
}

/* NFS and SMB refuse a lease in the same words whenever their server has granted none. */
static bool leases_need_a_server(int64_t kind) {
    const uint32_t nfs = 0x6969;
    const uint32_t cifs = 0xFF534D42;
    const uint32_t smb2 = 0xFE534D42;
    return (uint32_t)kind == nfs || (uint32_t)kind == cifs || (uint32_t)kind == smb2;
}

/* Linux refuses a lease for reading while there is a writer. One that comes during the lease would have us
 * sent SIGIO, which kills, so we ask for a signal that is ignored by default. */
static bool is_being_written(const char *path) {
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == EWOULDBLOCK;
    struct statfs system;
    bool is_remote = fstatfs(fd, &system) != 0 || leases_need_a_server(system.f_type);
    bool has_writer = !is_remote && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) != 0 &&
                      errno == EAGAIN;
    close(fd);
    return has_writer;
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
                                       .drop_cached = drop_cached,
                                       .expect_read = expect_read,
                                       .await_later_stamps = await_later_stamps,
                                       .is_terminal = is_terminal,
                                       .is_being_written = is_being_written};

const file_calls *hansa_os = &posix_calls;

const char *hansa_temporary_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : P_tmpdir;
}

int64_t hansa_milliseconds_since(file_time time) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double seconds =
        (double)now.tv_sec - (double)time.seconds + (double)(now.tv_nsec - time.nanoseconds) * 1e-9;
    return (int64_t)((seconds > 1e12 ? 1e12 : seconds < -1e12 ? -1e12 : seconds) * 1000);
}

void hansa_pause(int64_t milliseconds) {
    struct timespec wait = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    TEMP_FAILURE_RETRY(nanosleep(&wait, &wait));
}

uint64_t hansa_fresh_number(void) {
    static atomic_uint_fast64_t calls;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return ((uint64_t)getpid() << 40) ^ (((uint64_t)now.tv_sec << 30) + (uint64_t)now.tv_nsec + calls++);
}
