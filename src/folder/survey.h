/* A folder as a model: what each of its files is, and what its manifests say of them. */
#ifndef HANSA_FOLDER_SURVEY_H
#define HANSA_FOLDER_SURVEY_H

#include "folder/coverage.h"
#include "folder/tree.h"

typedef enum link_policy {
    FOLLOW_NO_LINK,
    FOLLOW_SAFE_LINKS, /* for making an output, as links.h has it */
    FOLLOW_ALL_LINKS   /* but those that a manifest lists as links, and that lead out of its folder */
} link_policy;

typedef struct survey {
    tree_visitor visitor;
    path_call *call;
    link_policy policy;
    path_text root; /* resolved */
    tree found;
    coverage cover; /* a listed file is marked if it is there */
} survey;

/* Free it whatever the result. */
hansa_status hansa_survey_folder(path_call *call, const char *root, link_policy policy, survey *folder);
void hansa_survey_free(survey *folder);

/* The root's own manifest, if it has a sound one; or NULL. */
const manifest *hansa_own_manifest(const survey *folder);

/* Is called while hansa_last_error() describes the difference. `entry` is NULL for a file that is missing, or
 * for a manifest that cannot be read. */
typedef hansa_status difference_fn(void *user, hansa_status status, const tree_entry *entry);

hansa_status hansa_find_differences(survey *folder, difference_fn *found, void *user);

/* For a call that reads the model: it stops at a weight file that is not the one listed, and warns of any
 * other difference. */
hansa_status hansa_heed_manifests(survey *folder);

/* Sets `is_redundant` for each plain file whose archive is beside it, and refuses if the two differ. */
hansa_status hansa_find_redundant(survey *folder);

#endif
