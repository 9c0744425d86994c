#include "core/error.h"

#include "core/bytes.h"
#include "os/files.h"
#include "os/names.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[ERROR_MESSAGE_CAPACITY];
static _Thread_local int last_errno;
static _Thread_local char last_path[PATH_CAPACITY];
static _Thread_local size_t cause_offset;

const char *hansa_version(void) {
    return HANSA_VERSION;
}

const char *hansa_status_string(hansa_status status) {
    static const char *const strings[] = {
        [HANSA_OK] = "success",
        [HANSA_ERROR_INVALID_ARGUMENT] = "invalid argument",
        [HANSA_ERROR_UNSUPPORTED] = "not supported",
        [HANSA_ERROR_OUT_OF_MEMORY] = "out of memory",
        [HANSA_ERROR_BUFFER_TOO_SMALL] = "buffer too small",
        [HANSA_ERROR_IO] = "input or output failed",
        [HANSA_ERROR_WRONG_FORMAT] = "wrong kind of file",
        [HANSA_ERROR_CORRUPT] = "damaged data",
        [HANSA_ERROR_TRUNCATED] = "data cut short",
        [HANSA_ERROR_FAILED_DOWNLOAD] = "failed download",
        [HANSA_ERROR_LIMIT] = "limit exceeded",
        [HANSA_ERROR_CANCELLED] = "cancelled",
        [HANSA_ERROR_WRONG_BASE] = "wrong or missing base",
        [HANSA_ERROR_NOT_FINITE] = "value not finite",
        [HANSA_ERROR_DEVICE] = "device failed",
        [HANSA_ERROR_EXISTS] = "output exists",
        [HANSA_ERROR_OUT_OF_ORDER] = "out of order",
    };
    return (size_t)status < COUNT_OF(strings) ? strings[status] : "unknown status";
}

const char *hansa_last_error(void) {
    return message;
}

void hansa_set_error(const char *format, ...) {
    char text[ERROR_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
    last_path[0] = '\0';
    cause_offset = 0;
}

const char *hansa_last_path(void) {
    return last_path;
}

const char *hansa_last_cause(void) {
    return message + cause_offset;
}

/* The end of a path says the most, so a long one loses its start. */
void hansa_set_error_path(const char *path) {
    if (cause_offset)
        return;
    char shown[ERROR_MESSAGE_CAPACITY / 2];
    char end[sizeof shown + 1];
    size_t length = strlen(path);
    size_t kept = min_u64(length, sizeof shown);
    /* A backslash would be shown doubled. */
    use_slashes(memcpy(end, path + length - kept, kept + 1));
    for (const char *start = end; hansa_escape_text(start, kept, shown, sizeof shown) >= sizeof shown;
         start++)
        kept--;
    const char *dots = kept < length ? "..." : "";
    hansa_set_error("%s%s: %s", dots, shown, message);
    cause_offset = strlen(dots) + strlen(shown) + strlen(": ");
    snprintf(last_path, sizeof last_path, "%s", path);
}

int hansa_last_errno(void) {
    return last_errno;
}

void hansa_set_errno(int error_number) {
    last_errno = error_number;
}

hansa_status hansa_save_error(hansa_status status, saved_error *saved) {
    saved->error_number = last_errno;
    memcpy(saved->message, message, strlen(message) + 1);
    return saved->status = status;
}

hansa_status hansa_restore_error(const saved_error *saved) {
    last_errno = saved->error_number;
    return FAIL(saved->status, "%s", saved->message);
}

void hansa_set_system_error(const char *action, int error_number) {
    last_errno = error_number;
    hansa_set_error("%s: %s%s", action, hansa_error_text(error_number),
                    error_number == ENOSPC ? "; free some space on that disk, or use another" : "");
}

printable hansa_printable(const char *text) {
    return hansa_printable_text(text, strlen(text));
}

printable hansa_printable_text(const char *text, size_t size) {
    static const char ellipsis[] = "...";
    printable result;
    size_t room = sizeof result.text - strlen(ellipsis);
    if (hansa_escape_text(text, size, result.text, room) >= room)
        memcpy(result.text + strlen(result.text), ellipsis, sizeof ellipsis);
    return result;
}

hansa_status hansa_blame_tensor(hansa_status status, const char *name) {
    if (status == HANSA_OK || !*name)
        return status;
    return FAIL(status, "tensor '%s': %s", hansa_printable(name).text, hansa_last_error());
}

hansa_status hansa_import_struct(void *ours, size_t our_size, const void *theirs, size_t first_size,
                                 const char *name) {
    memset(ours, 0, our_size);
    if (!theirs)
        return HANSA_OK;
    size_t their_size = *(const size_t *)theirs;
    enum { LARGEST_STRUCT = 4096 };
    if (their_size < first_size || their_size > LARGEST_STRUCT)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s has struct_size %zu; start from its _INIT macro", name,
                    their_size);
    for (size_t i = our_size; i < their_size; i++)
        if (((const uint8_t *)theirs)[i])
            return FAIL(HANSA_ERROR_UNSUPPORTED, "%s sets a field that Hansa %s does not know", name,
                        HANSA_VERSION);
    memcpy(ours, theirs, min_u64(our_size, their_size));
    return HANSA_OK;
}

hansa_status hansa_check_buffers(const void *input, size_t size, const void *out, size_t capacity,
                                 const size_t *out_size) {
    REQUIRE_POINTER(out_size);
    if (size)
        REQUIRE_POINTER(input);
    if (capacity)
        REQUIRE_POINTER(out);
    if (size && capacity && (uintptr_t)input < (uintptr_t)out + capacity &&
        (uintptr_t)out < (uintptr_t)input + size)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the output overlaps the input");
    return HANSA_OK;
}
