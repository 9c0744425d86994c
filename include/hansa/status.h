/* How calls report failure. */
#ifndef HANSA_STATUS_H
#define HANSA_STATUS_H

#include <hansa/base.h>

HANSA_BEGIN_DECLS

/* The numbers never change. Later versions may add more. */
typedef enum hansa_status {
    HANSA_OK = 0,
    HANSA_ERROR_INVALID_ARGUMENT = 1,
    HANSA_ERROR_UNSUPPORTED = 2, /* valid, but not for this version: a type, a device, a newer archive */
    HANSA_ERROR_OUT_OF_MEMORY = 3,
    HANSA_ERROR_BUFFER_TOO_SMALL = 4,
    HANSA_ERROR_IO = 5,
    HANSA_ERROR_WRONG_FORMAT = 6, /* not the kind of file that the call needs */
    HANSA_ERROR_CORRUPT = 7,
    HANSA_ERROR_TRUNCATED = 8,
    HANSA_ERROR_FAILED_DOWNLOAD = 9, /* a cut model, a git-lfs pointer or a web page, given to compress */
    HANSA_ERROR_LIMIT = 10,
    HANSA_ERROR_CANCELLED = 11,
    HANSA_ERROR_WRONG_BASE = 12,  /* or none, for a delta */
    HANSA_ERROR_NOT_FINITE = 13,  /* a value is infinity or NaN where none may be */
    HANSA_ERROR_DEVICE = 14,      /* a GPU or its driver failed */
    HANSA_ERROR_EXISTS = 15,      /* an output is there already, and may not be replaced */
    HANSA_ERROR_OUT_OF_ORDER = 16 /* a weight update came before one that it builds on */
} hansa_status;

/* A few fixed words for a status. Never NULL. */
HANSA_API const char *hansa_status_string(hansa_status status);

/* The cause of the calling thread's latest failure, with the values involved; "" if there was none.
 * It is one line of UTF-8, safe to print, and valid until the thread's next call into the library. */
HANSA_API const char *hansa_last_error(void);

/* After a call that takes paths, hansa_last_error() reads "PATH: cause". These give its two parts. The path
 * is as the system has it, not escaped, and is "" if no file is at fault. */
HANSA_API const char *hansa_last_path(void);
HANSA_API const char *hansa_last_cause(void);

/* After HANSA_ERROR_IO, the errno value that the system or a callback gave, or else EIO. */
HANSA_API int hansa_last_errno(void);

/* Makes text from a file safe for a terminal: control characters, direction overrides and invalid UTF-8
 * become \xNN, and a backslash is doubled. Writes at most `capacity` bytes, the closing NUL included, and
 * never part of a character. Returns the length of the whole result, which is at most 4 * size. */
HANSA_API size_t hansa_escape_text(const char *text, size_t size, char *out, size_t capacity);

HANSA_END_DECLS

#endif
