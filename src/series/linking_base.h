/* The archives of a checkpoint as a base that a delta reaches through hard links. */
#ifndef HANSA_SERIES_LINKING_BASE_H
#define HANSA_SERIES_LINKING_BASE_H

#include "folder/call.h"

typedef struct link_maker {
    /* Gives `file` this name in the new delta's LINKED_BASES, unless it has it. HANSA_ERROR_UNSUPPORTED if
     * there can be no such link. */
    hansa_status (*make)(struct link_maker *own, const char *file, const char *name);
} link_maker;

hansa_status hansa_check_chain(int chain);

/* The base is empty if a delta against it would be deeper than `most_depth`. */
hansa_status hansa_open_linking_base(const path_call *call, const char *checkpoint, unsigned most_depth,
                                     link_maker *maker, hansa_base **base);

#endif
