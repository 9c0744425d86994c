/* Windows's errors as errno values. */
#ifndef HANSA_OS_WINDOWS_ERRORS_H
#define HANSA_OS_WINDOWS_ERRORS_H

#include "os/windows/api.h"

#include <errno.h>

/* For a name that Windows does not allow. */
enum { BAD_NAME = EILSEQ };

/* Never 0. */
int hansa_errno_for(DWORD code);

static inline int last_error(void) {
    return hansa_errno_for(GetLastError());
}

static inline int error_unless(BOOL succeeded) {
    return succeeded ? 0 : last_error();
}

#endif
