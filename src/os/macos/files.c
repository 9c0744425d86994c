#include "os/posix/own_calls.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* fsync() only hands the data to the drive, which may lose it in a power cut. Not every file system knows the
 * stronger call. */
int hansa_flush_to_disk(int fd) {
    if (UNINTERRUPTED(fcntl(fd, F_FULLFSYNC)) == 0)
        return 0;
    return errno == ENOTSUP || errno == ENOTTY || errno == EINVAL ? (int)UNINTERRUPTED(fsync(fd)) : -1;
}

int hansa_rename_with_care(const char *from, const char *to, rename_mode mode) {
    return renamex_np(from, to, mode == RENAME_IF_FREE ? RENAME_EXCL : RENAME_SWAP);
}

/* realpath() gives each name as it is stored, but would follow a link. */
void hansa_spell_as_stored(char path[PATH_CAPACITY]) {
    struct stat status;
    char resolved[PATH_CAPACITY];
    if (lstat(path, &status) == 0 && !S_ISLNK(status.st_mode) && realpath(path, resolved))
        memcpy(path, resolved, strlen(resolved) + 1);
}

/* F_NOCACHE would leave the pages that are cached already. */
void hansa_drop_cached(int fd) {
    struct stat status;
    if (fstat(fd, &status) != 0)
        return;
    size_t size = (size_t)status.st_size;
    void *pages = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (pages == MAP_FAILED)
        return;
    msync(pages, size, MS_INVALIDATE);
    munmap(pages, size);
}

/* The system reads ahead by itself once a long read is under way. */
void hansa_expect_read(int fd, uint64_t offset, uint64_t size) {
    enum { LONG_READ = 4 << 20 };
    struct radvisory range = {.ra_offset = (off_t)offset,
                              .ra_count = size < LONG_READ ? (int)size : LONG_READ};
    fcntl(fd, F_RDADVISE, &range);
}

/* macOS gives leases only to programs that Apple has entitled. */
bool hansa_is_being_written(const char *path) {
    (void)path;
    return false;
}
