/* What a manifest records of a file. */
#ifndef HANSA_FOLDER_DIGEST_H
#define HANSA_FOLDER_DIGEST_H

#include "folder/call.h"
#include "io/source.h"

typedef enum listed_kind { LISTED_FILE, LISTED_ARCHIVE, LISTED_LINK } listed_kind;

/* A link's bytes are its text. */
typedef struct file_digest {
    listed_kind kind;
    uint64_t size;
    uint64_t checksum;
} file_digest;

static inline bool same_digest(const file_digest *a, const file_digest *b) {
    return a->kind == b->kind && a->size == b->size && a->checksum == b->checksum;
}

file_digest hansa_digest_link(const char *text);

/* Of an archive only the end is read, whose checksum covers all that it restores to. */
hansa_status hansa_digest_source(path_call *call, const hansa_source *source, listed_kind kind,
                                 file_digest *digest);
hansa_status hansa_digest_path(path_call *call, const char *path, listed_kind kind, file_digest *digest);

#endif
