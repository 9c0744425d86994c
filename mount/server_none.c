/* For a build without libfuse. */
#include "mount.h"

mount_failure mount_check_system(void) {
    return mount_fail(
        HANSA_ERROR_UNSUPPORTED, 0,
        "this Hansa was built without libfuse 3, so it cannot mount; install that (on Debian and "
        "Ubuntu, libfuse3-dev and fuse3), and then build or install Hansa again");
}

mount_failure mount_start(const mount_service *service, const char *path, mount_point *point) {
    (void)service, (void)path, (void)point;
    return mount_check_system();
}
