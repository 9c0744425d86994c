/* Whether two files hold the same. If they do not, the result is HANSA_ERROR_CORRUPT with no path; a file
 * that is damaged has its own. */
#ifndef HANSA_FOLDER_COMPARE_H
#define HANSA_FOLDER_COMPARE_H

#include "folder/input.h"

/* Both can seek. `other` is decompressed first if it `is_archive`, with the call's base. */
hansa_status hansa_compare_sources(path_call *call, const hansa_source *plain, hansa_source *other,
                                   const char *other_path, bool is_archive);
hansa_status hansa_compare_paths(path_call *call, const char *plain, const char *other, bool is_archive);

typedef struct model_files {
    const input_file *files; /* each is listed, and has its base */
    size_t count;
} model_files;

/* By their tensors, however those are ordered and sharded. Files that list none are compared by their
 * bytes. */
hansa_status hansa_compare_models(path_call *call, model_files first, model_files second);

static inline bool found_to_differ(hansa_status status) {
    return status == HANSA_ERROR_CORRUPT && !*hansa_last_path();
}

#endif
