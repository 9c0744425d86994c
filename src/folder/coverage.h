/* The manifests that may list a file: those of the folders above it. Where several do, the outermost counts,
 * since to it the others are only files that were copied. */
#ifndef HANSA_FOLDER_COVERAGE_H
#define HANSA_FOLDER_COVERAGE_H

#include "folder/manifest.h"

/* python/hansa/trainer.py knows this warning by its first words. */
#define MISSING_FROM_MANIFEST "this is missing, though the folder's manifest lists it"

typedef struct placed_manifest {
    char *folder; /* resolved */
    manifest list;
    kept_failure *fault; /* why it could not be read, in which case it lists nothing; or NULL */
} placed_manifest;

/* Outer ones come first. Zero it to begin. */
typedef struct coverage {
    buffer memory;
} coverage;

static inline placed_manifest *manifests_in(const coverage *cover) {
    return (placed_manifest *)cover->memory.data;
}

static inline size_t manifest_count(const coverage *cover) {
    return cover->memory.size / sizeof(placed_manifest);
}

/* Each takes a resolved path, and adds what manifests there are: the folder's own, or all above the path. */
hansa_status hansa_cover_folder(coverage *cover, const char *folder);
hansa_status hansa_cover_above(coverage *cover, const char *path);

void hansa_coverage_free(coverage *cover);

/* For a resolved path. NULL if no manifest lists it. */
listed_file *hansa_find_listed(const coverage *cover, const char *path);

/* HANSA_ERROR_CORRUPT if a file is not the one listed. With `is_quick`, a large plain file is held only to
 * its size. */
hansa_status hansa_check_against(path_call *call, const char *path, const listed_file *listed, bool is_quick);

/* For a file that is not listed. HANSA_ERROR_CORRUPT if it stands in for one that is listed and missing, as a
 * plain file does for its archive. */
hansa_status hansa_check_no_substitute(const coverage *cover, const char *path, const char *resolved);

/* Adds to such a failure what to do about it, for a call that stops there. */
hansa_status hansa_refuse_unlisted(hansa_status status, const char *path);

#endif
