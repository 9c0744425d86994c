/* hansa cast: the models that one run converts, and the files that describe them. All functions here report
 * their own errors. */
#ifndef HANSA_CLI_CAST_H
#define HANSA_CLI_CAST_H

#include "transfer.h"
#include "tree.h"

#include <hansa.h>

/* Opens every shard of a folder, since a weight's scales may lie in another. The tree must outlive the cast.
 */
bool cast_open_folder(const options *settings, const tree *folder);

/* Whether it is a safetensors file, or an archive of one, by its name. */
bool is_shard_name(const char *path);

/* Whether it is an index of shards or a config.json, in a folder that has shards. */
bool describes_shards(const char *path);

/* Leaves the message in hansa_last_error(), or with HANSA_ERROR_CANCELLED has reported it. */
hansa_status cast_model(const options *settings, const input_file *input, hansa_sink *sink,
                        const char *out_path, const hansa_compress_options *compress);

/* Takes note of the tensors in a shard's finished output. */
bool cast_note_output(const char *path, int out);

/* The new text of such a file, once all shards are done; or NULL. The caller frees it. */
char *cast_rewrite(const options *settings, const char *path);

/* Shows the damage if the cast is done, and frees everything. */
void cast_finish(const options *settings, bool done, const char *out_path);

#endif
