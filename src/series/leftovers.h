/* Having a run's folder to oneself, and clearing up after a series that was killed in it. */
#ifndef HANSA_SERIES_LEFTOVERS_H
#define HANSA_SERIES_LEFTOVERS_H

#include "folder/transaction.h"

#define SERIES_PREFIX PARTIAL_PREFIX "series-"

/* Waits for the folder's lock. The transaction holds it, and has an empty stage. It is never committed: end
 * it whatever the result. */
hansa_status hansa_claim_run(path_call *call, const char *run, transaction *claim);

#endif
