/* Turning what a linking base matches into loans, if that is worth the dependence. */
#ifndef HANSA_ARCHIVE_LINKED_LOANS_H
#define HANSA_ARCHIVE_LINKED_LOANS_H

#include "archive/stream.h"

/* Afterwards each range has a loan of `borrowed` as its base, or none. Gives HANSA_ERROR_UNSUPPORTED if there
 * can be no links. */
hansa_status hansa_plan_linked_loans(const hansa_source *source, const hansa_base *base, typed_range *ranges,
                                     size_t count, borrowing *borrowed);

#endif
