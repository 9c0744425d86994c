/* Finding the files that a file names, which lie beside it or elsewhere in its folder. Such a name is text
 * from a file, so it must never choose a path outside that folder. */
#ifndef HANSA_IO_NEIGHBOURS_H
#define HANSA_IO_NEIGHBOURS_H

#include "io/paths.h"
#include "io/source.h"

#define ARCHIVE_SUFFIX ".hansa"
/* It marks the top of a compressed folder. */
#define MANIFEST_NAME ".hansa-manifest"
/* The folder beside an archive that has hard links to all the archives that it is a delta of. */
#define LINKED_BASES ".hansa-bases"

/* Where a source's file lies. The last two are resolved, or "". */
typedef struct file_place {
    const char *path;
    const char *named_folder; /* one that the user named, all of which may be searched */
    const char *other_root;   /* for a staged file: the folder that it will join */
} file_place;

/* Copies the texts. */
hansa_status hansa_source_set_place(hansa_source *source, file_place place);

/* Whether it is a relative path that only leads downwards. */
bool hansa_is_inner_name(const char *name, size_t size);

/* Whether an inner name is that of a file in LINKED_BASES. */
bool hansa_is_linked_name(const char *name);

/* Those files find each other beside themselves. */
hansa_status hansa_linked_bases_of(const char *file, path_text *folder);

/* The widest folder that may be searched from a file which says that its own path in it is `own_name`. */
hansa_status hansa_find_root(file_place place, const char *own_name, path_text *root);

/* Finds the file `name` of that folder. Both are inner names. If it is not there, `path` is where it should
 * be, or "" if that is out of reach. */
hansa_status hansa_find_neighbour(file_place place, const char *own_name, const char *name, path_text *path,
                                  bool *is_there);

/* The same for a source that opens its own neighbours. Gives NULL if the file is missing or out of reach. */
hansa_status hansa_ask_for_neighbour(const hansa_source *source, const char *own_name, const char *name,
                                     hansa_source **neighbour);

#endif
