#include "fuse_library.h"

#include "mount.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

fuse_calls fuse;

#if HAS_VERSIONED_SESSIONS
#define NEW_SESSION "fuse_session_new_versioned"
static struct fuse_session *(*new_session)(struct fuse_args *, const struct fuse_lowlevel_ops *, size_t,
                                           struct libfuse_version *, void *);
#else
#define NEW_SESSION "fuse_session_new"
static __typeof__(fuse_session_new) *new_session;
#endif

static bool find_call(void *library, const char *name, void *call) {
    void *found = dlsym(library, name);
    memcpy(call, &found, sizeof found);
    return found;
}

/* The library has another name from 3.17, but only adds to the structures of 3.10. So a wheel that was built
 * with an earlier header can use either. */
static bool load(void) {
    void *library = HAS_VERSIONED_SESSIONS ? NULL : dlopen("libfuse3.so.3", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        library = dlopen("libfuse3.so.4", RTLD_NOW | RTLD_LOCAL);
#define FIND(name) &&find_call(library, "fuse_" #name, &fuse.name)
    return library && find_call(library, NEW_SESSION, &new_session) EACH_FUSE_CALL(FIND);
}

mount_failure mount_check_system(void) {
    if (!load())
        return mount_fail(HANSA_ERROR_UNSUPPORTED, 0,
                          "mounting needs libfuse 3; install it (on Debian, Ubuntu and Fedora, the package "
                          "fuse3): %s",
                          dlerror());
    if (access("/dev/fuse", F_OK) != 0)
        return mount_fail(HANSA_ERROR_UNSUPPORTED, 0,
                          "nothing can be mounted without /dev/fuse; give a container '--device /dev/fuse "
                          "--cap-add SYS_ADMIN', or load the model with Hansa's Python package");
    return (mount_failure){0};
}

struct fuse_session *new_fuse_session(const char *options, const struct fuse_lowlevel_ops *operations) {
    const char *words[] = {"hansa", "-o", options};
    struct fuse_args arguments = FUSE_ARGS_INIT(3, (char **)words);
#if HAS_VERSIONED_SESSIONS
    struct libfuse_version version = {FUSE_MAJOR_VERSION, FUSE_MINOR_VERSION, FUSE_HOTFIX_VERSION, 0};
    return new_session(&arguments, operations, sizeof *operations, &version, NULL);
#else
    return new_session(&arguments, operations, sizeof *operations, NULL);
#endif
}
