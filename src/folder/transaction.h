/* The one way in which anything on disk is changed. docs/safety.md says why no order of runs can lose a file.
 *
 *  - Plan: the target is checked, and its missing folders are made.
 *  - Stage: files are written under a temporary name beside the target.
 *  - Sync: they reach the disk, if anything is to be replaced or removed.
 *  - Publish: they take their own names.
 *  - Remove: the files that they stand for are set aside, and deleted if all that is needed is in place.
 *
 * Until it has published, a transaction that ends or is cancelled leaves nothing behind.
 */
#ifndef HANSA_FOLDER_TRANSACTION_H
#define HANSA_FOLDER_TRANSACTION_H

#include "folder/cancel.h"
#include "folder/digest.h"
#include "folder/items.h"
#include "io/sink.h"

typedef struct transaction_plan {
    path_call *call; /* whose flags allow replacing, and ask for syncing */
    const char *target;
    bool is_folder;
    bool makes_parents;
    const hansa_base *base;   /* whose files are neither replaced nor removed; or NULL */
    const char *input_folder; /* which holds all that is retired; or NULL */
    bool last_writer_wins;    /* a file is replaced even if another program has written it since the plan */
    bool swaps_folder; /* the target folder is replaced as a whole, and all that it holds must be displaced */
} transaction_plan;

typedef struct transaction {
    cancel_duty duty;
    transaction_plan plan;
    path_text target;
    file_facts present;  /* the target's name itself, at the start */
    file_facts replaced; /* what that led to */
    bool syncs;
    bool builds_on_old; /* a staged archive needs one that the target has already */
    path_text stage;    /* "" if nothing is staged */
    int lock;           /* keeps other merges out of a target folder, where there are locks; or NO_FILE */
    item_list made_parents;
    item_list staged;    /* by their paths within the target; a folder comes before its content */
    item_list displaced; /* the same, for files of a target folder that are to go */
    item_list retired, needed;
} transaction;

static inline bool transaction_merges(const transaction *change) {
    return change->plan.is_folder && !change->plan.swaps_folder && change->replaced.kind == IS_FOLDER;
}

/* A file that is being written. Its sink fails once the call is cancelled. */
typedef struct output_file {
    hansa_sink sink;
    const hansa_cancel *cancel;
    int fd;
    bool has_failed; /* so that the blame can go to the output */
    size_t number;   /* among what is staged */
} output_file;

static inline file_facts *staged_facts(const transaction *change, const output_file *file) {
    return &items_of(&change->staged)[file->number].facts;
}

output_file hansa_output_file(const path_call *call, int fd);

/* A folder that exists is no failure: the caller must displace whatever in it is to be replaced. End the
 * transaction whatever the result. */
hansa_status hansa_transaction_begin(const transaction_plan *plan, transaction *change);
void hansa_transaction_end(transaction *change);

/* `relative` is a path within the target, or "" for the target itself. */
hansa_status hansa_stage_folder(transaction *change, const char *relative, uint32_t permissions);
hansa_status hansa_stage_link(transaction *change, const char *relative, const char *text);

/* Gives HANSA_ERROR_UNSUPPORTED where there can be no such link. */
hansa_status hansa_stage_hard_link(transaction *change, const char *relative, const char *file);

/* One file is staged at a time. It takes the owner and permissions of `like`, or with NULL those of any new
 * file. */
hansa_status hansa_stage_file(transaction *change, const char *relative, const file_facts *like,
                              output_file *file);

/* Call this once that file is whole. What is read from it afterwards comes from the disk. */
hansa_status hansa_sync_staged(transaction *change, const output_file *file);

/* Closes it even after a failure, and returns the first one. */
hansa_status hansa_close_staged(output_file *file, hansa_status status);

/* Has a file or a link of the target folder go as the new ones come. `facts` are its own. */
hansa_status hansa_displace(transaction *change, const char *relative, const file_facts *facts);

/* Has a file or a link deleted at the end, or a folder if it is empty by then. Give a folder before its
 * content. `facts` are those of what the path leads to. */
hansa_status hansa_retire(transaction *change, const char *path, const file_facts *facts, bool is_link);

/* Names a file that restoring depends on, beside the staged ones. If it is not as `facts` say at the end,
 * nothing is published or deleted. */
hansa_status hansa_need(transaction *change, const char *path, const file_facts *facts);

hansa_status hansa_transaction_commit(transaction *change);

#endif
