/* Making outputs from inputs: a file from a file, and a folder from a folder. What becomes of each file's
 * bytes is a treatment's business. */
#ifndef HANSA_FOLDER_TRANSFER_H
#define HANSA_FOLDER_TRANSFER_H

#include "folder/input.h"
#include "folder/manifest.h"
#include "folder/transaction.h"
#include "folder/tree.h"

typedef enum direction {
    COMPRESSING,
    RESTORING,
    REWRITING /* the output is a new work, and an archive if its name says so */
} direction;

typedef enum file_fate {
    FILE_IS_COPIED,
    FILE_IS_TREATED,
    FILE_IS_TREATED_LAST, /* under its own name, since it describes the others */
    FILE_IS_LEFT_OUT
} file_fate;

typedef struct file_job {
    path_call *call;
    const tree_entry *entry; /* NULL for a file on its own */
    file_fate fate;
    input_file *input;
    output_file *output; /* NULL only checks */
    const char *out_path;
    file_digest *digest;              /* to fill in for a staged output, given its kind; or NULL */
    const struct borrowing *borrowed; /* if the output is for a shared folder */
    const char *staged_name;          /* its path in the stage, if it may need files that are there */
} file_job;

typedef struct treatment {
    direction direction;
    /* Sees a folder before anything is written, and may refuse it. May be NULL. */
    hansa_status (*plan_folder)(struct treatment *own, path_call *call, const tree *folder);
    file_fate (*fate_of)(const struct treatment *own, const tree_entry *entry);
    hansa_status (*treat)(struct treatment *own, file_job *job);
} treatment;

/* Callbacks for the layers below, whose `user` is a file_job. */
bool hansa_job_progress(void *user, const hansa_progress *progress);
void hansa_job_warning(void *user, const char *message);

/* Copies or treats one file, and adds it to the call's progress. */
hansa_status hansa_run_job(treatment *how, file_job *job);

/* The same for a staged output, which it then finishes and closes. */
hansa_status hansa_run_staged_job(treatment *how, transaction *change, file_job *job);

/* `folder` is the one whose owner and permissions it takes. */
hansa_status hansa_stage_manifest(transaction *change, manifest *listing, const file_facts *folder);

hansa_status hansa_transfer_file(path_call *call, treatment *how, const char *path, const char *out_path);
hansa_status hansa_transfer_folder(path_call *call, treatment *how, const char *path, const char *out_path);

/* Names each input's output, opens the base, and transfers them in turn. */
hansa_status hansa_transfer_all(path_call *call, treatment *how, const char *const *inputs, size_t count,
                                const char *output);

/* The functions of the treatments that lose nothing. */
hansa_status hansa_compress_job(treatment *own, file_job *job);
hansa_status hansa_restore_file(treatment *own, file_job *job);

#endif
