#include "folder/call.h"

#include "archive/base.h"
#include "folder/cancel.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void hansa_keep_failure(hansa_status status, kept_failure *kept) {
    hansa_save_error(status, &kept->cause);
    snprintf(kept->cause.message, sizeof kept->cause.message, "%s", hansa_last_cause());
    snprintf(kept->path.text, sizeof kept->path.text, "%s", hansa_last_path());
}

hansa_status hansa_repeat_failure(const kept_failure *kept) {
    hansa_status status = hansa_restore_error(&kept->cause);
    return *kept->path.text ? hansa_blame_path(status, kept->path.text) : status;
}

hansa_status hansa_call_begin(hansa_context *context, const hansa_path_options *options, uint64_t allowed,
                              path_call *call) {
    *call = (path_call){.context = context};
    TRY(hansa_import_struct(&call->options, sizeof call->options, options,
                            SIZE_THROUGH(hansa_path_options, user), "the options struct"));
    if (call->options.flags & ~allowed)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the flags 0x%" PRIx64 " do not apply to this call",
                    call->options.flags & ~allowed);
    return hansa_check_cancel(call->options.cancel);
}

hansa_status hansa_call_end(path_call *call, hansa_status status) {
    hansa_base_close(call->base);
    return status == HANSA_OK && call_has_failed(call) ? hansa_repeat_failure(&call->first_fault) : status;
}

bool hansa_names_stream(const path_call *call, const char *path) {
    return call_has(call, HANSA_PATH_STREAMS) && strcmp(path, "-") == 0;
}

const char *hansa_option_name(const path_call *call, const char *option) {
    const char *name = call->options.name_option ? call->options.name_option(option) : NULL;
    return name ? name : option;
}

hansa_status hansa_advise(const path_call *call, hansa_status status) {
    if (status == HANSA_ERROR_WRONG_BASE && !call->base && strstr(hansa_last_error(), NEEDS_THE_BASE))
        return FAIL(status, "%s; name it with %s", hansa_last_error(), hansa_option_name(call, "base"));
    if (status == HANSA_ERROR_FAILED_DOWNLOAD)
        return FAIL(status, "%s (to compress it as it is, use %s)", hansa_last_error(),
                    hansa_option_name(call, "raw"));
    return status;
}

void hansa_warn(const path_call *call, const char *path, const char *format, ...) {
    char message[ERROR_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (call->options.warning)
        call->options.warning(call->options.user, &(hansa_path_warning){path, message});
}

hansa_status hansa_begin_input(path_call *call, uint64_t total) {
    call->done = (hansa_progress){.total = total};
    return hansa_note_progress(call, 0, 0);
}

hansa_status hansa_note_progress(path_call *call, uint64_t read, uint64_t written) {
    call->latest = (hansa_progress){call->done.read + read, call->done.written + written, call->done.total};
    return hansa_note_activity(call);
}

hansa_status hansa_note_activity(path_call *call) {
    TRY(hansa_check_cancel(call->options.cancel));
    if (call->options.progress && !call->options.progress(call->options.user, &call->latest))
        return FAIL(HANSA_ERROR_CANCELLED, "cancelled by the progress callback");
    return HANSA_OK;
}

hansa_status hansa_deliver_result(path_call *call, const hansa_path_result *result) {
    if (result->status == HANSA_ERROR_CANCELLED)
        return result->status;
    if (result->status != HANSA_OK && !call_has_failed(call))
        hansa_keep_failure(result->status, &call->first_fault);
    if (call->options.result)
        call->options.result(call->options.user, result);
    return HANSA_OK;
}
