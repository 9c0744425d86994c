/* Files that the library opens or makes itself. */
#ifndef HANSA_IO_FILE_H
#define HANSA_IO_FILE_H

#include "io/source.h"
#include "os/files.h"

/* A source of a regular file as `facts` describes it. It holds no descriptor: each read opens the file, and
 * fails if it has changed. So any number of them can exist. */
hansa_status hansa_source_on_demand(const char *path, const file_facts *facts, hansa_source **source);

/* A source of the first `size` bytes of an open file, wherever its position is. */
hansa_status hansa_source_of_written(int fd, uint64_t size, hansa_source **source);

/* Makes `source` close its descriptor when it is closed itself. */
void hansa_source_adopt_file(hansa_source *source);

typedef struct unique_name {
    char text[13];
} unique_name;

/* Twelve hex digits, which no other call is likely to give. */
unique_name hansa_unique_name(void);

/* Makes a new file, or with a NULL `fd` a private folder, whose name is `prefix` and some more characters.
 * Returns 0 or an errno value. */
int hansa_create_unique(const char *folder, const char *prefix, open_mode mode, char path[PATH_CAPACITY],
                        int *fd);

/* A file in TMPDIR with no name, which goes when it is closed. */
hansa_status hansa_temporary_file(int *fd);

#endif
