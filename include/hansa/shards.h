/* Finding a model's weight files in a folder, where each may be plain or an archive. */
#ifndef HANSA_SHARDS_H
#define HANSA_SHARDS_H

#include <hansa/path.h>

HANSA_BEGIN_DECLS

#define HANSA_WEIGHTS_SKIP_SAFETENSORS 0x1U
#define HANSA_WEIGHTS_SKIP_PICKLES 0x2U

typedef struct hansa_weights_query {
    size_t struct_size;
    const char *variant;    /* as "fp16" in model.fp16.safetensors; or NULL */
    const char *name;       /* of a file or an index of shards, to take in place of the usual ones; or NULL */
    const hansa_base *base; /* for comparing deltas; or NULL */
    uint64_t flags;
    /* For a folder that is downloaded as needed: the files in it, above it and beside it that can still be
     * fetched, as absolute paths with no link among their folders. NULL for a folder that is whole. */
    const char *const *absent;
    size_t absent_count;
} hansa_weights_query;

/* clang-format off */
#define HANSA_WEIGHTS_QUERY_INIT {sizeof(hansa_weights_query), NULL, NULL, NULL, 0, NULL, 0}
/* clang-format on */

/* Returns false to cancel the call. */
typedef bool hansa_weights_fn(void *user, const char *path, bool is_index);

/* Gives the files that transformers would load: model.safetensors or the shards of its index, or else the
 * same for pytorch_model.bin. An index comes before its shards. Nothing is given unless all is there: what is
 * missing is HANSA_ERROR_IO with ENOENT.
 *
 * Weights that are there both plain and compressed are compared, and are HANSA_ERROR_CORRUPT if they differ.
 * So is a weight file other than the one in the folder's manifest. Any other difference from that is a
 * warning. `query` and `options` may be NULL.
 *
 * If the choice needs any of `query->absent`, such as a manifest, an index, shards or the archives that they
 * refer to, only those paths are given. Fetch them, take them off the list, and call again. */
HANSA_API hansa_status hansa_find_weights(hansa_context *context, const char *folder,
                                          const hansa_weights_query *query, const hansa_path_options *options,
                                          hansa_weights_fn *found, void *user);

HANSA_END_DECLS

#endif
