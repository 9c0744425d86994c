/* What becomes of each file when a folder is made from a folder. */
#ifndef HANSA_FOLDER_FOLDER_PLAN_H
#define HANSA_FOLDER_FOLDER_PLAN_H

#include "folder/survey.h"
#include "folder/transfer.h"

typedef struct folder_step {
    const tree_entry *entry;
    file_fate fate;
    char *name;                       /* within the output; NULL if it is left out */
    listed_kind kind;                 /* of the output */
    bool is_reused;                   /* the output folder has it already */
    bool is_unlisted;                 /* in the output's manifest */
    char *link_text;                  /* of a link that leads to another file of the output; or NULL */
    const char *known_as;             /* for a cache's blob, the path of a link to it; or NULL */
    const struct shared_file *shared; /* if its archive is for a shared folder */
} folder_step;

typedef struct folder_plan {
    path_call *call;
    treatment *how;
    const char *out_path; /* NULL if the originals are only to be read */
    survey input;
    bool input_is_compressed; /* so its archives stand for their originals, and are not just files */
    bool is_in_place;
    bool gives_manifest;
    folder_step *steps;    /* one for each entry */
    folder_step **by_name; /* those that have one */
    size_t named_count;
    survey present;     /* an output folder that exists */
    buffer older_steps; /* for sharing: as if reused, its archives whose originals the input no longer has */
    manifest listing;   /* of the output, so far */
    transaction change;
} folder_plan;

/* Fills in all but the transaction, given the first three fields. Free the plan whatever the result. */
hansa_status hansa_plan_folder(folder_plan *plan, const char *path);
void hansa_folder_plan_free(folder_plan *plan);

/* For a step whose output is a link. */
hansa_status hansa_step_link_text(const folder_plan *plan, const folder_step *step, path_text *text);

/* For a source of the step's input. An ONNX model names its data file by the link, and lies beside that. */
hansa_status hansa_place_as_known(const folder_plan *plan, const folder_step *step, hansa_source *source);

/* NULL if nothing has this name in the output. */
folder_step *hansa_find_step(const folder_plan *plan, const char *name);

/* For an output folder that exists: finds what is reused, displaces what is replaced, or refuses. */
hansa_status hansa_plan_merge(folder_plan *plan);

/* Displaces the weights of the model that is being replaced, which no new file has the name of. Without
 * `may_displace`, it refuses instead. `is_displaced` has a flag for each entry. */
hansa_status hansa_displace_old_model(folder_plan *plan, const survey *present, bool may_displace,
                                      bool *is_displaced);

hansa_status hansa_refuse_full_folder(const folder_plan *plan, const char *example, const char *remark);

/* Retires the input's files. *linked_size gets the bytes that stay, since they were reached through links. */
hansa_status hansa_plan_removal(folder_plan *plan, uint64_t *linked_size);

#endif
