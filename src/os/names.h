/* How this system spells paths. The library itself joins names with '/', which every system takes, and
 * resolved paths have no other separator. */
#ifndef HANSA_OS_NAMES_H
#define HANSA_OS_NAMES_H

#include <stdbool.h>
#include <stddef.h>

bool hansa_is_separator(char character);

/* Of the part that is no folder's name, such as "/", "C:/", "C:" or "//server/share/"; 0 if there is none. */
size_t hansa_root_length(const char *path);

/* "C:" means the working folder on that drive, so a separator after it would change its meaning. */
bool hansa_is_bare_drive(const char *path);

/* Whether each name between the slashes of a relative path is just a name here. If not, the path might lead
 * anywhere, or to a device, or be taken for another. It does not judge "." and "..". */
bool hansa_allows_names(const char *relative);

static inline void use_slashes(char *path) {
    for (; *path; path++)
        if (hansa_is_separator(*path))
            *path = '/';
}

#endif
