/* Which tensors of a folder's files are stored as references to others. */
#ifndef HANSA_FOLDER_SHARING_H
#define HANSA_FOLDER_SHARING_H

#include "archive/borrowing.h"
#include "folder/folder_plan.h"

typedef struct shared_file {
    folder_step *step;
    bool is_written; /* or else its archive exists, and it only lends */
    bool needs_base;
    /* People delete these by hand, so no weights may follow from their float32 masters. */
    bool is_optimizers;
    unsigned rank; /* the lower, the likelier that others follow from it */
    bool is_safetensors, is_gguf;
    input_file input;
    hansa_archive *archive; /* if the input is one */
    const hansa_source *original;
    buffer tensors;
    borrowing borrowed;
} shared_file;

/* A file borrows only from itself and from earlier ones. Zero it to begin. */
typedef struct sharing {
    shared_file *files;
    size_t count;
    bool builds_on_old; /* some file borrows from an archive that this run does not write */
} sharing;

/* Both are for a plan that knows what it reuses. The first sets `shared` in the steps. Free the result in any
 * case. The second gives about how many of the input's bytes would then cost nothing. */
hansa_status hansa_plan_sharing(folder_plan *plan, sharing *planned);
hansa_status hansa_estimate_sharing(folder_plan *plan, uint64_t *repeated_size);

void hansa_sharing_free(sharing *planned);

#endif
