/* The checkpoints of a training run: the files and folders in it that hold weights, and have a number in
 * their names. Those whose names differ only in their numbers are one *sequence*. */
#ifndef HANSA_FOLDER_CHECKPOINTS_H
#define HANSA_FOLDER_CHECKPOINTS_H

#include "folder/report.h"
#include "folder/survey.h"

typedef struct checkpoint {
    char *path;
    char *pattern; /* its name without the numbers */
    survey files;  /* of a file, only that; none if it has gone */
    size_t plain_count, archive_count;
} checkpoint;

typedef struct checkpoint_list {
    path_call *call;
    buffer memory; /* by sequence, and then from the oldest */
    buffer names;  /* a sorted file_name for each of their files; empty until it is needed */
} checkpoint_list;

static inline checkpoint *checkpoints_in(const checkpoint_list *list) {
    return (checkpoint *)list->memory.data;
}

static inline size_t checkpoint_count(const checkpoint_list *list) {
    return list->memory.size / sizeof(checkpoint);
}

static inline bool is_folder_checkpoint(const checkpoint *own) {
    return own->files.found.count && entry_is_folder(own->files.found.entries);
}

static inline bool is_linked_file(const tree_entry *entry) {
    return entry->role == ROLE_LINKED_BASE && entry->facts.kind == IS_FILE;
}

/* Free the list whatever the result. */
hansa_status hansa_find_checkpoints(path_call *call, const char *run, checkpoint_list *list);
void hansa_checkpoint_list_free(checkpoint_list *list);

/* Looks at it anew. */
hansa_status hansa_survey_checkpoint(checkpoint_list *list, checkpoint *own);

/* How many follow each other from this one on. */
size_t hansa_sequence_length(const checkpoint_list *list, const checkpoint *first);

/* The room of its linked bases that are of no checkpoint any more, and that nothing outside the run holds. */
hansa_status hansa_measure_orphans(checkpoint_list *list, const checkpoint *own, uint64_t *room);

/* The most of any of its archives. One whose links are broken counts as whole. */
hansa_status hansa_checkpoint_depth(const checkpoint *own, unsigned *depth);

/* Adds the list "checkpoints", if the folder is a run. */
hansa_status hansa_report_checkpoints(path_call *call, const char *run, json_report *report);

#endif
