/* Mounting, and the threads that take the kernel's requests. */
#include "read_ahead.h"
#include "requests.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_SERVING_THREADS = 2, MOST_SERVING_THREADS = 8 };

static struct fuse_session *session;
static void (*finish)(void);

static void *serve(void *unused) {
    /* The second is room for the fields that a later libfuse has added. */
    struct fuse_buf request[2] = {{0}};
    for (int size; (size = fuse.session_receive_buf(session, request)) > 0 || size == -EINTR;)
        if (size > 0)
            fuse.session_process_buf(session, request);
    finish();
    return unused;
}

/* False, with errno, if not one starts. */
static bool start_serving(int threads) {
    int started = 0;
    pthread_t thread;
    while ((started < FEWEST_SERVING_THREADS || (started < threads && started < MOST_SERVING_THREADS)) &&
           !(errno = pthread_create(&thread, NULL, serve, NULL)))
        started++;
    return started;
}

static bool make_folders(char *path) {
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    return mkdir(path, 0777) == 0 || errno == EEXIST;
}

/* A mount would hide what is there, which may even be its own source. */
static mount_failure check_empty(const char *path) {
    DIR *listing = opendir(path);
    if (!listing)
        return mount_fail_to("mount here");
    const struct dirent *each = NULL;
    while ((each = readdir(listing)) && (strcmp(each->d_name, ".") == 0 || strcmp(each->d_name, "..") == 0))
        continue;
    mount_failure failure = {0};
    if (each)
        failure = mount_fail(HANSA_ERROR_IO, ENOTEMPTY,
                             "this folder is not empty; mount at an empty folder, or at a new name");
    closedir(listing);
    return failure;
}

static mount_failure prepare_place(const char *path, mount_point *point) {
    if (!mount_find(path, point).status)
        return mount_fail(HANSA_ERROR_IO, EBUSY,
                          "something is mounted here already; `hansa unmount` frees it");
    char *copy = strdup(path);
    bool is_there = copy && make_folders(copy) && realpath(path, point->path);
    free(copy);
    return is_there ? check_empty(point->path) : mount_fail_to("mount here");
}

/* Without allow_other, the kernel lets no other user in, not even root. */
static bool open_session(const mount_service *service) {
    char *options = strdup("ro,nosuid,nodev,subtype=" MOUNT_SUBTYPE);
    char *name = NULL;
    if (options && asprintf(&name, "fsname=%s", service->source) >= 0 &&
        fuse.opt_add_opt_escaped(&options, name) == 0)
        session = new_fuse_session(options, mount_operations());
    free(name);
    free(options);
    return session;
}

mount_failure mount_start(const mount_service *service, const char *path, mount_point *point) {
    mount_failure failure = prepare_place(path, point);
    if (failure.status)
        return failure;
    if (!start_read_ahead(service->threads))
        return mount_fail_to("start a thread");
    if (!open_session(service) || fuse.session_mount(session, point->path) != 0)
        return mount_fail(HANSA_ERROR_UNSUPPORTED, 0,
                          "libfuse could not mount here; that takes fusermount3 (in the package fuse3), a "
                          "folder that you may write to, and in a container the capability SYS_ADMIN");
    failure = mount_find(path, point);
    if (failure.status)
        return failure;
    finish = service->finish;
    prepare_answers(service, point);
    if (start_serving(service->threads))
        return failure;
    failure = mount_fail_to("start a thread");
    mount_detach(point);
    return failure;
}
