#include "os/posix/own_calls.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

int hansa_flush_to_disk(int fd) {
    return (int)UNINTERRUPTED(fsync(fd));
}

/* Neither musl nor glibc before 2.28 has renameat2() or its flags. */
int hansa_rename_with_care(const char *from, const char *to, rename_mode mode) {
    enum { NO_REPLACING = 1, EXCHANGING = 2 };
    return (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to,
                        mode == RENAME_IF_FREE ? NO_REPLACING : EXCHANGING);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): other systems write to it. */
void hansa_spell_as_stored(char path[PATH_CAPACITY]) {
    (void)path;
}

void hansa_drop_cached(int fd) {
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

/* Linux fetches only the first few MiB of a range that is needed, and into small pages. Letting it read
 * further ahead by itself loads a model from disk a seventh faster. */
void hansa_expect_read(int fd, uint64_t offset, uint64_t size) {
    enum { LONG_READ = 4 << 20 };
    posix_fadvise(fd, (off_t)offset, (off_t)size,
                  size > LONG_READ ? POSIX_FADV_SEQUENTIAL : POSIX_FADV_WILLNEED);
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
bool hansa_is_being_written(const char *path) {
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == EWOULDBLOCK;
    struct statfs system;
    bool is_remote = fstatfs(fd, &system) != 0 || leases_need_a_server((int64_t)system.f_type);
    bool has_writer = !is_remote && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) != 0 &&
                      errno == EAGAIN;
    close(fd);
    return has_writer;
}
