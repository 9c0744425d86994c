/* The one way in which anything on disk is changed.
 *
 *  - Plan: the target is checked, and its missing folders are made.
 *  - Stage: files are written under a temporary name beside the target.
 *  - Sync: they reach the disk, if anything is to be replaced or removed.
 *  - Publish: they take their own names.
 *  - Remove: files that they stand for are deleted, if those are still as they were.
 *
 * Until it has published, a transaction that ends or is cancelled leaves nothing behind.
 */
#ifndef HANSA_FOLDER_TRANSACTION_H
#define HANSA_FOLDER_TRANSACTION_H

#include "core/buffer.h"
#include "folder/call.h"
#include "folder/cancel.h"
#include "io/sink.h"

typedef struct transaction_plan {
    const path_call *call; /* whose flags allow replacing, and ask for syncing */
    const char *target;
    bool is_folder;
    bool makes_parents;
    const hansa_base *base; /* whose files are neither replaced nor removed; or NULL */
} transaction_plan;

typedef struct transaction {
    cancel_duty duty;
    transaction_plan plan;
    path_text target;
    file_facts replaced; /* what the target leads to now */
    bool syncs;
    path_text stage;                      /* "" if nothing is staged */
    buffer made_parents, staged, retired; /* of item, each in the order of its making */
} transaction;

/* A file that is being written. Its sink fails once the call is cancelled. */
typedef struct output_file {
    hansa_sink sink;
    const hansa_cancel *cancel;
    int fd;
    bool has_failed; /* so that the blame can go to the output */
} output_file;

output_file hansa_output_file(const path_call *call, int fd);

/* End the transaction whatever the result. */
hansa_status hansa_transaction_begin(const transaction_plan *plan, transaction *change);
void hansa_transaction_end(transaction *change);

/* `relative` is a path within the target, or "" for the target itself. A folder comes before its content, and
 * a name that comes twice gives HANSA_ERROR_EXISTS. */
hansa_status hansa_stage_folder(transaction *change, const char *relative, uint32_t permissions);

/* The file takes the owner and permissions of `like`, or with NULL those of any new file. */
hansa_status hansa_stage_file(transaction *change, const char *relative, const file_facts *like,
                              output_file *file);

/* Call this once a staged file is whole. What is read from it afterwards comes from the disk. */
hansa_status hansa_sync_staged(const transaction *change, const output_file *file);

/* Closes it even after a failure, and returns the first one. */
hansa_status hansa_close_staged(output_file *file, hansa_status status);

/* Has a file or a link deleted at the end, or a folder if it is empty by then. Give a folder before its
 * content. `facts` are those of what the path leads to. */
hansa_status hansa_retire(transaction *change, const char *path, const file_facts *facts, bool is_link);

hansa_status hansa_transaction_commit(transaction *change);

#endif
