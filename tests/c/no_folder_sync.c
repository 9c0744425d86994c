/* Preloaded, it answers as the file systems that cannot sync a folder do, and leaves a file to say so. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) int fsync(int fd) {
    struct stat facts;
    if (fstat(fd, &facts) != 0 || !S_ISDIR(facts.st_mode))
        return (int)syscall(SYS_fsync, fd);
    close(open("folder-sync-refused", O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    errno = EINVAL;
    return -1;
}
