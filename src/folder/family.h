/* Which files a loader could take for each other, or mix into one model. It goes by names alone. */
#ifndef HANSA_FOLDER_FAMILY_H
#define HANSA_FOLDER_FAMILY_H

#include "folder/names.h"

/* Weight files and indexes have one family if they lie in one folder, and either differ only in how they are
 * sharded or stored, or both have names that loaders look for. */
hansa_status hansa_name_family(const char *relative, path_text *family);

/* The same for the other files that loaders read: a tokenizer's, or the settings. "" for any other file. */
hansa_status hansa_name_companions(const char *relative, path_text *family);

#endif
