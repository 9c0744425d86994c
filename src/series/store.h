/* Writing one checkpoint anew, in its place. */
#ifndef HANSA_SERIES_STORE_H
#define HANSA_SERIES_STORE_H

#include "folder/checkpoints.h"

typedef struct store_request {
    const checkpoint *own;
    const char *base; /* the checkpoint before it; or NULL */
    unsigned most_depth;
    uint64_t most_room; /* if it would take more, it stays as it is */
} store_request;

/* Its plain weights become archives, and its archives are coded again. */
hansa_status hansa_store_folder(path_call *call, store_request request, bool *is_stored);

/* A file has no room for links, so it becomes a whole archive. */
hansa_status hansa_store_file(path_call *call, const char *path, const char *archive);

/* Makes a plain checkpoint of a stored one that has been saved over. */
hansa_status hansa_drop_resaved(path_call *call, const checkpoint *own);

#endif
