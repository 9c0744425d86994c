/* Finding a base on disk, and keeping it from harm. */
#ifndef HANSA_FOLDER_BASE_FILES_H
#define HANSA_FOLDER_BASE_FILES_H

#include "folder/transaction.h"

/* Sets the call's base, if its options name one. Files that are among the `compressed` inputs are no part of
 * a folder's base, unless they are all of it. */
hansa_status hansa_open_base(path_call *call, const char *const *compressed, size_t count);

/* Whether it is known which files hold the base. */
bool hansa_base_is_on_disk(const hansa_base *base);

/* In the rest, `base` may be NULL. */
bool hansa_base_holds(const hansa_base *base, const file_facts *file);

/* An archive must be able to take its input's place, which a delta cannot if it or another delta needs that.
 * NULL if there is no such reason. */
const char *hansa_reason_against_delta(const path_call *call, const file_facts *file);

/* For a transaction that writes deltas against it. */
hansa_status hansa_need_base(transaction *change, const hansa_base *base);

#endif
