/* Files and folders by name: all that the command does. docs/command.md has the rules.
 *
 * An output is built under a temporary name, and takes its own only when it is whole. A call that fails or is
 * cancelled leaves nothing behind, and hansa_last_path() says which file was at fault. A report is JSON, as
 * the command's --json gives it, and reaches its sink in one write.
 */
#ifndef HANSA_PATH_H
#define HANSA_PATH_H

#include <hansa/compress.h>

HANSA_BEGIN_DECLS

/* Lets one thread stop the calls of others. Any number of calls may share one. */
typedef struct hansa_cancel hansa_cancel;

HANSA_API hansa_status hansa_cancel_create(hansa_cancel **cancel);

/* When this returns, the unfinished outputs of those calls are gone, even if a call still waits for a pipe or
 * a disk, so the program may exit. The calls give HANSA_ERROR_CANCELLED, and so do later ones. A call that is
 * putting its finished output in place completes that first. Not for a signal handler. */
HANSA_API void hansa_cancel_request(hansa_cancel *cancel);

/* No call may be using it. Accepts NULL. */
HANSA_API void hansa_cancel_close(hansa_cancel *cancel);

/* These flags share a field with HANSA_COMPRESS_*. A call refuses those that mean nothing to it. */

/* Replace outputs that exist, and allow an archive on a terminal. */
#define HANSA_PATH_FORCE 0x100U
/* Delete each input, once its output has been synced, read back and compared with it. */
#define HANSA_PATH_REMOVE 0x200U
/* Sync the output even if nothing is replaced or deleted. */
#define HANSA_PATH_SYNC 0x400U
/* Take "-" for standard input or output. */
#define HANSA_PATH_STREAMS 0x800U
/* Have hansa_info_path() count magnitudes. */
#define HANSA_PATH_HISTOGRAM 0x1000U
/* Have hansa_output_open() make missing folders, as the other calls always do. */
#define HANSA_PATH_PARENTS 0x2000U
/* Let the archives of a folder refer to each other, so that a tensor is stored once, and keep its inner
 * links. */
#define HANSA_PATH_SHARE 0x4000U
/* Have hansa_series_path() take the newest checkpoint too. */
#define HANSA_PATH_ALL 0x8000U

/* The library owns these two structs, and later versions may add fields at their ends. Their paths are not
 * escaped: pass them through hansa_escape_text() before printing. */
typedef struct hansa_path_warning {
    const char *path;
    const char *message;
} hansa_path_warning;

typedef struct hansa_path_result {
    const char *input;
    const char *output;  /* NULL if there is none */
    hansa_status status; /* during the callback, hansa_last_error() gives the cause of a failure */
    bool is_folder;
    uint64_t read, written;
    /* On the disk, where a file with several names counts once. A stream counts what went through it. */
    uint64_t input_room, output_room;
    /* In a folder that was verified: its files, those that have no checksum, and the faults found. */
    size_t file_count, unchecked_count, fault_count;
    /* In a folder that was compressed without HANSA_PATH_SHARE: about how many of the bytes read would have
     * cost nothing with it. */
    uint64_t repeated_size;
} hansa_path_result;

/* Callbacks come one at a time, on any of the context's threads. Each may be NULL. */
typedef struct hansa_path_options {
    size_t struct_size;
    uint64_t flags;
    const char *base; /* the file, archive or folder to make or read deltas against */
    hansa_cancel *cancel;
    /* Counts from 0 for each input. */
    hansa_progress_fn *progress;
    void (*warning)(void *user, const hansa_path_warning *warning);
    /* Comes after each input, and in verifying a folder after each archive and each fault too. */
    void (*result)(void *user, const hansa_path_result *result);
    /* Some messages advise an option, such as "force" or "output". This gives the program's own word for
     * it, or NULL. */
    const char *(*name_option)(const char *option);
    void *user;
    /* If `base` is a delta: its own base, then the base of that, and so on. */
    const char *const *earlier_bases;
    size_t earlier_base_count;
} hansa_path_options;

/* clang-format off */
#define HANSA_PATH_OPTIONS_INIT {sizeof(hansa_path_options), 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0}
/* clang-format on */

/* Writes NAME.hansa for each file or folder NAME. An `output` that is not NULL names the result, or a folder
 * that receives the results. After one input fails the others are still done, and the first failure is
 * returned. */
HANSA_API hansa_status hansa_compress_paths(hansa_context *context, const char *const *inputs, size_t count,
                                            const char *output, const hansa_path_options *options);

/* The same, from NAME.hansa to NAME. */
HANSA_API hansa_status hansa_decompress_paths(hansa_context *context, const char *const *inputs, size_t count,
                                              const char *output, const hansa_path_options *options);

/* Checks every byte of each archive. A folder is also held against its manifest, and its shards against their
 * index. `report` may be NULL. It is written whether or not they are sound. */
HANSA_API hansa_status hansa_verify_paths(hansa_context *context, const char *const *inputs, size_t count,
                                          const hansa_path_options *options, hansa_sink *report);

/* Lists the tensors of a file or a folder, or only those called `tensor` if that is not NULL. */
HANSA_API hansa_status hansa_info_path(hansa_context *context, const char *path, const char *tensor,
                                       const hansa_path_options *options, hansa_sink *report);

/* Opens a file, an archive or a folder of them as a base, which holds only a few descriptors however many
 * files it has. In a folder, deltas are passed over unless the options name earlier bases, and so with a
 * warning are files that cannot be opened. Close it with hansa_base_close(). */
HANSA_API hansa_status hansa_base_from_path(hansa_context *context, const char *path,
                                            const hansa_path_options *options, hansa_base **base);

/* Gives HANSA_ERROR_CORRUPT if the manifest of a folder above lists another archive under this name. It reads
 * only the archive's end, so call it before you load one. */
HANSA_API hansa_status hansa_check_listed(const char *path);

HANSA_END_DECLS

#endif
