/* The hidden folder in which a checkpoint has hard links to all the archives that it needs. The file system
 * then counts who needs what. A link is named by the index hash of the archive that was first linked so. It
 * may later lead to another archive of the same original. */
#ifndef HANSA_FOLDER_LINKED_BASES_H
#define HANSA_FOLDER_LINKED_BASES_H

#include "folder/call.h"

#include <jansson.h>

/* Adds to the object `names` those of the links that an archive needs, each after all that it needs itself.
 * They are looked for in `folder`. `depth` gets the most deltas on the way to a whole archive. It gives
 * HANSA_ERROR_WRONG_BASE if these links are not all that the archive needs. */
hansa_status hansa_trace_links(const char *archive, const char *folder, json_t *names, unsigned *depth);

/* The same with the archive's own folder of links. `names` may be NULL. */
hansa_status hansa_trace_own_links(const char *archive, json_t *names, unsigned *depth);

/* Of the above: whether a failure says something about the files, and not about the machine. */
bool hansa_is_fault_of_links(hansa_status status);

#endif
