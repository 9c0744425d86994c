/* Finding and opening the archives that another borrows from. A lender's own lenders are opened only when a
 * chunk needs them, since a folder's files can form a long chain though no tensor does. */
#ifndef HANSA_ARCHIVE_LENDERS_H
#define HANSA_ARCHIVE_LENDERS_H

#include "archive/borrowing.h"

#define NEEDS_FILE "this archive needs the file '%s' of its shared folder"

/* For a reader that has added all the loans. A lender that is missing is no failure yet. */
hansa_status hansa_find_lenders(borrowing *borrowed, const hansa_source *source);

/* Opens them all, with the base that they may need. No other thread may be reading. */
hansa_status hansa_open_lenders(borrowing *borrowed, const hansa_base *base);
void hansa_close_lenders(borrowing *borrowed);

/* Gives a lender's original, and opens it if need be. Any thread may call these. The second opens nothing,
 * and may give NULL. */
hansa_status hansa_reach_lender(const borrowing *borrowed, size_t number, const hansa_source **original);
const hansa_source *hansa_reached_lender(const lender *from);

/* Says that a failure lay in a lender. Damage there says nothing of the borrower. */
hansa_status hansa_blame_lender(hansa_status status, const char *name);

#endif
