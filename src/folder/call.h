/* What every call that takes paths has: its options, its base, and its ways of telling the caller things. */
#ifndef HANSA_FOLDER_CALL_H
#define HANSA_FOLDER_CALL_H

#include "core/error.h"
#include "folder/names.h"

#include <hansa/path.h>

#define INPUT_STREAM_NAME "standard input"
#define OUTPUT_STREAM_NAME "standard output"

/* A failure that later calls must not overwrite, with its path. Zeroed, it is a success. */
typedef struct kept_failure {
    saved_error cause;
    path_text path;
} kept_failure;

void hansa_keep_failure(hansa_status status, kept_failure *kept);
hansa_status hansa_repeat_failure(const kept_failure *kept);

typedef struct path_call {
    hansa_context *context;
    hansa_path_options options;
    hansa_base *base;
    const char *stage_prefix;         /* which starts with PARTIAL_PREFIX; or NULL for just that */
    hansa_progress done;              /* of the present input's finished files */
    hansa_progress latest;            /* as it was last reported */
    uint64_t input_room, output_room; /* of the present input */
    uint64_t repeated_size;           /* as in its result */
    path_text
        named_folder; /* resolved; the latest that was surveyed, in all of which archives may find others */
    kept_failure first_fault;
} path_call;

/* Refuses any flag but the `allowed`. End the call whatever the result. */
hansa_status hansa_call_begin(hansa_context *context, const hansa_path_options *options, uint64_t allowed,
                              path_call *call);

/* Returns `status`, or else the first failure among the results. */
hansa_status hansa_call_end(path_call *call, hansa_status status);

static inline bool call_has(const path_call *call, uint64_t flag) {
    return call->options.flags & flag;
}

static inline bool call_has_failed(const path_call *call) {
    return call->first_fault.cause.status != HANSA_OK;
}

bool hansa_names_stream(const path_call *call, const char *path);

/* The caller's word for an option. */
const char *hansa_option_name(const path_call *call, const char *option);

/* Adds to the message of a failure that an option would have avoided. Returns `status`. */
hansa_status hansa_advise(const path_call *call, hansa_status status);

__attribute__((format(printf, 3, 4))) void hansa_warn(const path_call *call, const char *path,
                                                      const char *format, ...);

/* All three fail if the call is cancelled. The second counts from the start of the present file. The third is
 * for work that has no count of its own. */
hansa_status hansa_begin_input(path_call *call, uint64_t total);
hansa_status hansa_note_progress(path_call *call, uint64_t read, uint64_t written);
hansa_status hansa_note_activity(path_call *call);

/* Hands a result to the caller, and keeps the first failure. Fails only if that is a cancellation. */
hansa_status hansa_deliver_result(path_call *call, const hansa_path_result *result);

#endif
