/* Finding a mount and taking it away, which needs neither libfuse nor a living server. */
#include "mount.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

/* It asks nothing of the server. */
static bool find_device(const char *path, uint64_t *device) {
    /* The kernel's AT_STATX_DONT_SYNC and struct statx, which musl declares only from 1.2.5. */
    enum { DONT_SYNC = 0x4000 };
    struct {
        uint64_t earlier[17];
        uint32_t major, minor;
        uint64_t later[14];
    } facts;
    if (syscall(SYS_statx, AT_FDCWD, path, DONT_SYNC, 0, &facts) != 0)
        return false;
    *device = makedev(facts.major, facts.minor);
    return true;
}

/* After a slash or a dot, realpath() would look into the folder, which fails if its server is dead. */
static bool resolve(const char *path, char resolved[PATH_MAX]) {
    size_t length = strlen(path);
    while (length > 1 && (path[length - 1] == '/' || strncmp(path + length - 2, "/.", 2) == 0))
        length--;
    char *bare = strndup(path, length);
    bool is_found = bare && realpath(bare, resolved);
    free(bare);
    return is_found;
}

mount_failure mount_find(const char *path, mount_point *point) {
    if (!resolve(path, point->path) || !find_device(point->path, &point->device))
        return mount_fail_to("find it");
    FILE *list = setmntent("/proc/self/mounts", "re");
    if (!list)
        return mount_fail_to("read the list of mounts");
    /* Each byte of the two paths may be escaped as four. */
    char line[9 * PATH_MAX];
    bool is_ours = false;
    for (struct mntent each; getmntent_r(list, &each, line, sizeof line);)
        if (strcmp(each.mnt_dir, point->path) == 0)
            is_ours = strcmp(each.mnt_type, "fuse." MOUNT_SUBTYPE) == 0;
    endmntent(list);
    return is_ours ? (mount_failure){0}
                   : mount_fail(HANSA_ERROR_IO, EINVAL,
                                "Hansa has mounted nothing here; give the folder that `hansa mount` showed "
                                "the model at");
}

/* Only root may unmount directly. The helper says itself why it fails. */
static mount_failure ask_helper(const char *path) {
    const char *arguments[] = {"fusermount3", "-u", "-z", "--", path, NULL};
    pid_t helper = 0;
    int outcome = 0;
    if ((errno = posix_spawnp(&helper, arguments[0], NULL, NULL, (char **)arguments, environ)))
        return mount_fail_to("run fusermount3, which is in the package fuse3");
    if (waitpid(helper, &outcome, 0) == helper && outcome)
        return mount_fail(HANSA_ERROR_IO, EPERM, "fusermount3 could not unmount it");
    return (mount_failure){0};
}

mount_failure mount_detach(const mount_point *point) {
    uint64_t device = 0;
    if (!find_device(point->path, &device) || device != point->device ||
        umount2(point->path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        return (mount_failure){0};
    return errno == EPERM ? ask_helper(point->path) : mount_fail_to("unmount");
}
