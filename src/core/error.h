/* Setting the per-thread error message, and the argument checks that every entry point shares. */
#ifndef HANSA_CORE_ERROR_H
#define HANSA_CORE_ERROR_H

#include <hansa/status.h>

#include <errno.h>

enum { ERROR_MESSAGE_CAPACITY = 2048 };

/* Both may be given hansa_last_error() as an argument, to add to it. */
__attribute__((format(printf, 1, 2))) void hansa_set_error(const char *format, ...);
void hansa_set_system_error(const char *action, int error_number);
void hansa_set_errno(int error_number);

/* Puts a path before the message of a failure, unless it has one. Setting a message forgets the path. */
void hansa_set_error_path(const char *path);

static inline hansa_status hansa_blame_path(hansa_status status, const char *path) {
    if (status != HANSA_OK)
        hansa_set_error_path(path);
    return status;
}

/* A failure on its way to another thread, or through a callback. Zeroed, it is a success. */
typedef struct saved_error {
    hansa_status status;
    int error_number;
    char message[ERROR_MESSAGE_CAPACITY];
} saved_error;

/* Both return the status. */
hansa_status hansa_save_error(hansa_status status, saved_error *saved);
hansa_status hansa_restore_error(const saved_error *saved);

/* Macros, so that the analyser sees which status comes back. */
#define FAIL(status, ...) (hansa_set_error(__VA_ARGS__), (hansa_status)(status))
#define FAIL_IO(action, error_number)                                                                        \
    (hansa_set_system_error(action, error_number), (hansa_status)HANSA_ERROR_IO)
#define FAIL_AT(path, ...) hansa_blame_path(FAIL(__VA_ARGS__), path)
#define FAIL_IO_AT(path, action, error_number) hansa_blame_path(FAIL_IO(action, error_number), path)
/* For a file that is of no use as it is, in our own words and with the nearest errno value. */
#define FAIL_FILE(path, error_number, ...)                                                                   \
    (hansa_set_errno(error_number), FAIL_AT(path, HANSA_ERROR_IO, __VA_ARGS__))
#define FAIL_CHANGED_INPUT(...) (hansa_set_errno(EIO), FAIL(HANSA_ERROR_IO, __VA_ARGS__))
#define FAIL_MEMORY(what) FAIL(HANSA_ERROR_OUT_OF_MEMORY, "out of memory for %s", what)

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        hansa_status tried = (call);                                                                         \
        if (tried != HANSA_OK)                                                                               \
            return tried;                                                                                    \
    } while (0)

#define REQUIRE_POINTER(argument)                                                                            \
    do {                                                                                                     \
        if (!(argument))                                                                                     \
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s is NULL", #argument);                              \
    } while (0)

/* Text from a file, escaped and cut to a length that suits a message. */
typedef struct printable {
    char text[256];
} printable;

printable hansa_printable(const char *text);
printable hansa_printable_text(const char *text, size_t size);

/* Puts a tensor's name, unless it is empty, before the message of a failure. Returns `status`. */
hansa_status hansa_blame_tensor(hansa_status status, const char *name);

/* Copies a caller's struct, which starts with its size, into this version's. NULL gives all zeros.
 * `first_size` is the struct's size when it was introduced. A larger struct is fine while its extra fields
 * are zero. */
hansa_status hansa_import_struct(void *ours, size_t our_size, const void *theirs, size_t first_size,
                                 const char *name);

/* For a call that turns one buffer into another. */
hansa_status hansa_check_buffers(const void *input, size_t size, const void *out, size_t capacity,
                                 const size_t *out_size);

#define SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(__typeof__(((type *)0)->field)[1]))

#endif
