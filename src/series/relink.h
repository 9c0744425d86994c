/* Changing the links of a checkpoint, so that it can be read at every moment. */
#ifndef HANSA_SERIES_RELINK_H
#define HANSA_SERIES_RELINK_H

#include "folder/tree.h"

/* Has the link lead to `successor`, another archive of the same original, and removes the links that only the
 * old one needed. `spare` is a free path on the same file system. Where it cannot be done, nothing is lost.
 */
hansa_status hansa_relink(const tree_entry *link, const char *successor, const char *spare);

/* Where a link of `later` is one of the archives of `earlier`, adds the links that this archive needs. */
hansa_status hansa_share_links(const tree *earlier, const tree *later);

#endif
