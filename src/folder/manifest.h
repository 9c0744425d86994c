/* The list of a compressed folder's files, to and from text. docs/format.md is the definition. */
#ifndef HANSA_FOLDER_MANIFEST_H
#define HANSA_FOLDER_MANIFEST_H

#include "core/buffer.h"
#include "folder/digest.h"

typedef struct listed_file {
    char *name; /* its path below the manifest's folder; only ever compared, and never opened */
    file_digest digest;
    bool is_marked; /* for the manifest's holder to use */
} listed_file;

/* Zero it to begin. */
typedef struct manifest {
    buffer memory;
} manifest;

static inline listed_file *listed_in(const manifest *list) {
    return (listed_file *)list->memory.data;
}

static inline size_t listed_count(const manifest *list) {
    return list->memory.size / sizeof(listed_file);
}

hansa_status hansa_manifest_add(manifest *list, const char *name, file_digest digest);
void hansa_manifest_free(manifest *list);

/* Reading and writing sort it too. */
void hansa_manifest_sort(manifest *list);

/* In one that is sorted. NULL if there is none. */
listed_file *hansa_manifest_find(const manifest *list, const char *name);

/* Both give HANSA_ERROR_CORRUPT, or HANSA_ERROR_UNSUPPORTED for a later version. Free the list in any
 * case. */
hansa_status hansa_manifest_parse(hansa_text text, manifest *list);
hansa_status hansa_manifest_read(const char *path, manifest *list);

hansa_status hansa_manifest_write(manifest *list, hansa_sink *sink);

#endif
