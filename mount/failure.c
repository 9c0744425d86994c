#include "mount.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

mount_failure mount_fail(hansa_status status, int error_number, const char *format, ...) {
    mount_failure failure = {status, error_number, ""};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure.message, sizeof failure.message, format, arguments);
    va_end(arguments);
    return failure;
}

mount_failure mount_fail_to(const char *action) {
    return mount_fail(HANSA_ERROR_IO, errno, "cannot %s: %s", action, strerror(errno));
}
