/* Finding a base on disk, and keeping it from harm. */
#ifndef HANSA_FOLDER_BASE_FILES_H
#define HANSA_FOLDER_BASE_FILES_H

#include "folder/call.h"

/* Sets the call's base, if its options name one. Files that are among the `compressed` inputs are no part of
 * a folder's base, unless they are all of it. */
hansa_status hansa_open_base(path_call *call, const char *const *compressed, size_t count);

/* Whether it is known which files hold the base. */
bool hansa_base_is_on_disk(const hansa_base *base);

/* `base` may be NULL. */
bool hansa_base_holds(const hansa_base *base, const file_facts *file);

#endif
