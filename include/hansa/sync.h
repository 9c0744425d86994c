/* Sending new weights to running servers. docs/sync.md is the guide.
 *
 * A sender keeps a copy of the last version of the weights. An *update* holds what changed from one version
 * to the next, and a *snapshot* holds one version whole. Either is a *message*. All the messages of one
 * sender form a *run*.
 *
 * Tensors have any strides, and elements of 1, 2, 4 or 8 bytes.
 */
#ifndef HANSA_SYNC_H
#define HANSA_SYNC_H

#include <hansa/context.h>
#include <hansa/tensor.h>

HANSA_BEGIN_DECLS

/* One call at a time may use a handle. */
typedef struct hansa_sync_sender hansa_sync_sender;

/* Updates hold differences in place of the new values. They are smaller, but only hansa_sync_apply() takes
 * them. */
#define HANSA_SYNC_RELATIVE 1U

typedef struct hansa_sync_options {
    size_t struct_size;
    uint64_t version;  /* the number of the first version */
    hansa_dtype dtype; /* the type that floats of 16 bits or more are sent as; HANSA_UNDEFINED keeps each */
    uint32_t flags;    /* HANSA_SYNC_* */
} hansa_sync_options;

/* clang-format off */
#define HANSA_SYNC_OPTIONS_INIT {sizeof(hansa_sync_options), 0, HANSA_UNDEFINED, 0}
/* clang-format on */

/* Where a sender or a receiver stands. A receiver that has had no message yet is all zeros. */
typedef struct hansa_sync_position {
    uint64_t run; /* never 0 */
    uint64_t version;
    uint64_t checksum; /* of the names, types, shapes and values */
} hansa_sync_position;

/* Give it the first version with hansa_sync_add(), and then call hansa_sync_start(). The context must outlive
 * the handle. */
HANSA_API hansa_status hansa_sync_sender_create(hansa_context *context, const hansa_sync_options *options,
                                                hansa_sync_sender **sender);

/* Accepts NULL. */
HANSA_API void hansa_sync_sender_destroy(hansa_sync_sender *sender);

/* Takes some tensors of the next version, in any order. Their memory is free for other use once it returns.
 * Floats that are wider than those of the first version are rounded as by hansa_cast(). Names that one call
 * gives the very same view are tied, and cost time and memory only once.
 *
 * If this or hansa_sync_make_update() fails, it also does what hansa_sync_abandon() does. */
HANSA_API hansa_status hansa_sync_add(hansa_sync_sender *sender, const hansa_text *names,
                                      const hansa_tensor *const *tensors, size_t count);

/* Ends the first version. That fixes the names, types and shapes. */
HANSA_API hansa_status hansa_sync_start(hansa_sync_sender *sender);

/* Both give the size of a message, which hansa_sync_take() then writes. Unless an update is `partial`, every
 * tensor must have been added; with it, the others count as unchanged. */
HANSA_API hansa_status hansa_sync_make_update(hansa_sync_sender *sender, bool partial, size_t *size);
HANSA_API hansa_status hansa_sync_make_snapshot(hansa_sync_sender *sender, size_t *size);

/* Only once an update has been taken does the sender move on to its version. */
HANSA_API hansa_status hansa_sync_take(hansa_sync_sender *sender, void *out, size_t capacity);

/* Forgets all that was added or made since the last version. Accepts NULL. */
HANSA_API void hansa_sync_abandon(hansa_sync_sender *sender);

/* All zeros before hansa_sync_start(). */
HANSA_API hansa_sync_position hansa_sync_sender_position(const hansa_sync_sender *sender);

/* One handle may be used from many threads at once. It borrows the bytes, which must outlive it unchanged. */
typedef struct hansa_sync_message hansa_sync_message;

/* The library owns these two structs, and later versions may add fields at their ends. */
typedef struct hansa_sync_info {
    hansa_sync_position after; /* where the message leads */
    uint64_t checksum_before;  /* 0 for a snapshot */
    bool is_snapshot;
    bool is_relative;
    size_t tensor_count;
} hansa_sync_info;

typedef struct hansa_sync_tensor {
    hansa_text name; /* it comes from the message: pass it through hansa_escape_text() */
    hansa_dtype dtype;
    int32_t rank;
    const int64_t *shape;
    int64_t changes; /* how many of its elements the message holds; in a snapshot, all */
} hansa_sync_tensor;

/* Checks every byte against the message's checksum. */
HANSA_API hansa_status hansa_sync_open(const void *data, size_t size, hansa_sync_message **message);

/* Accepts NULL. */
HANSA_API void hansa_sync_close(hansa_sync_message *message);

HANSA_API const hansa_sync_info *hansa_sync_describe(const hansa_sync_message *message);

/* In the order of their names. NULL past the last. */
HANSA_API const hansa_sync_tensor *hansa_sync_tensor_at(const hansa_sync_message *message, size_t index);

/* Patches the tensors, moves `position` on, and says whether it wrote to them. If it fails, they and
 * `position` are as they were. Nothing else may read or write them during the call.
 *
 * A message that was applied already does nothing. A snapshot is taken from any run. An update that comes too
 * early gives HANSA_ERROR_OUT_OF_ORDER, and one for other weights or from another run HANSA_ERROR_WRONG_BASE.
 *
 * Tied tensors are patched once, and either side may leave out all but one of their names. Tensors must not
 * overlap in any other way. */
HANSA_API hansa_status hansa_sync_apply(hansa_context *context, const hansa_sync_message *message,
                                        const hansa_text *names, const hansa_tensor *const *tensors,
                                        size_t count, hansa_sync_position *position, bool *written);

/* For a server that cannot patch by name. This says whether a message is due or was applied already, and
 * refuses others as hansa_sync_apply() does. It sees no weights, so the first message must be a snapshot.
 * Once the server has loaded a message, its position is that message's `after`. */
HANSA_API hansa_status hansa_sync_check_order(const hansa_sync_message *message,
                                              const hansa_sync_position *position, bool *is_due);

/* Gives a tensor's changes: their rising places in row-major order, and the new values. `capacity` counts the
 * elements of both arrays. A snapshot gives every value in order, and does not use `places`. A relative
 * update gives HANSA_ERROR_UNSUPPORTED. */
HANSA_API hansa_status hansa_sync_read_changes(hansa_context *context, const hansa_sync_message *message,
                                               size_t index, int64_t *places, void *values, size_t capacity);

HANSA_END_DECLS

#endif
