/* The calls of the table that change the names in a folder. */
#ifndef HANSA_OS_WINDOWS_CHANGES_H
#define HANSA_OS_WINDOWS_CHANGES_H

#include "os/files.h"

int hansa_make_folder(const char *path, uint32_t permissions);
int hansa_rename(const char *from, const char *to, rename_mode mode);
int hansa_add_name(const char *path, const char *new_name);
int hansa_make_link(const char *text, const char *path);
int hansa_remove(const char *path, bool is_folder);

#endif
