/* What a file is, from a few samples of it. */
#ifndef HANSA_FOLDER_CONTENT_H
#define HANSA_FOLDER_CONTENT_H

#include "folder/tree.h"

typedef enum content_kind { CONTENT_TEXT, CONTENT_OTHER, CONTENT_WEIGHTS, CONTENT_ARCHIVE } content_kind;

/* For a regular file. One that cannot be opened is CONTENT_OTHER, and is left for whoever needs it to
 * report. */
hansa_status hansa_sniff_content(const tree_entry *entry, content_kind *kind);

/* The same for what an archive restores to. One that cannot be read is CONTENT_OTHER. */
hansa_status hansa_sniff_original(const tree_entry *archive, content_kind *kind);

#endif
