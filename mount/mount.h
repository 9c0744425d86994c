/* Showing an open folder to other programs, as a read-only file system. A process serves one. */
#ifndef HANSA_MOUNT_MOUNT_H
#define HANSA_MOUNT_MOUNT_H

#include <hansa.h>

#include <limits.h>

#define MOUNT_SUBTYPE "hansa"

/* Zeroed, it is a success. The message is about the folder to mount at, and does not name it. */
typedef struct mount_failure {
    hansa_status status;
    int error_number;
    char message[512];
} mount_failure;

__attribute__((format(printf, 3, 4))) mount_failure mount_fail(hansa_status status, int error_number,
                                                               const char *format, ...);
/* As in "cannot open: Permission denied", from errno. */
mount_failure mount_fail_to(const char *action);

typedef struct mount_point {
    char path[PATH_MAX]; /* resolved */
    uint64_t device;     /* which tells the mount from a later one in its place */
} mount_point;

typedef struct mount_service {
    hansa_folder *folder;
    const char *source; /* for the system's list of mounts */
    int threads;
    /* Both come on any thread. The second is for when the mount is gone and its last file is closed. */
    void (*log)(const char *message);
    void (*finish)(void);
} mount_service;

/* Says what to install, if this machine cannot mount. */
mount_failure mount_check_system(void);

/* Mounts at an empty folder, which it makes if it is missing, and starts the threads that serve it. */
mount_failure mount_start(const mount_service *service, const char *path, mount_point *point);

/* Fails unless Hansa has mounted something at this path. Its server may have died. */
mount_failure mount_find(const char *path, mount_point *point);

/* Frees the place at once. Files that are open can still be read, for as long as the server lives. */
mount_failure mount_detach(const mount_point *point);

#endif
