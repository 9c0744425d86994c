/* Writing one file safely: it takes its name only when it is whole. */
#ifndef HANSA_OUTPUT_H
#define HANSA_OUTPUT_H

#include <hansa/path.h>

HANSA_BEGIN_DECLS

/* One thread at a time may use it. */
typedef struct hansa_output hansa_output;

/* A file that is replaced hands on its permissions, and the new one is synced first, so that a power cut
 * leaves one of the two. A pipe or a device is written as it is.
 *
 * For a delta, give its `base`, which must outlive the output: a file that holds the base is then never
 * replaced. If the base is in memory, that may be any file but another delta. */
HANSA_API hansa_status hansa_output_open(const char *path, const hansa_base *base,
                                         const hansa_path_options *options, hansa_output **output);

/* The output owns it. */
HANSA_API hansa_sink *hansa_output_sink(hansa_output *output);

/* Names a file, if it exists, to delete once the output is in place and synced. */
HANSA_API hansa_status hansa_output_supersede(hansa_output *output, const char *path);

HANSA_API hansa_status hansa_output_commit(hansa_output *output);

/* Removes the output, unless it was committed. Accepts NULL. */
HANSA_API void hansa_output_close(hansa_output *output);

HANSA_END_DECLS

#endif
