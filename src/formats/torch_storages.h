/* The storages of a torch.save file: the arrays that its pickle refers to, and of which its tensors are
 * views.
 */
#ifndef HANSA_FORMATS_TORCH_STORAGES_H
#define HANSA_FORMATS_TORCH_STORAGES_H

#include "formats/pickle.h"

typedef struct torch_type {
    const char *name;         /* after "torch." */
    const char *storage_name; /* NULL for the newer types, whose storages are bytes */
    hansa_dtype dtype;
    uint8_t size; /* of one of PyTorch's elements, which may pack several of ours */
} torch_type;

/* For a global that names a dtype or a class of storages. NULL if it is not known. */
const torch_type *hansa_torch_type(const pickle_graph *graph, pickled global);

typedef struct torch_storage {
    hansa_text key_text;
    const torch_type *type;
    uint64_t count; /* of elements, as the pickle says */
    /* The file's reader fills these in, unless the bytes are missing or deflated. */
    bool is_placed;
    uint64_t offset, size;
} torch_storage;

typedef struct storage_table {
    torch_storage *storages; /* by key */
    size_t count;
    bool is_big_endian;
} storage_table;

/* Fills in a zeroed table from a graph that will grow no more. The caller frees `storages` in any case. */
hansa_status hansa_collect_storages(const pickle_graph *graph, storage_table *table);

/* NULL if there is none. */
torch_storage *hansa_find_storage(const storage_table *table, hansa_text key);

/* What a persistent ID stands for. In the oldest files that may be a part of a storage. */
typedef struct storage_use {
    const torch_storage *storage; /* NULL if it is something else */
    const torch_type *type;
    uint64_t offset, size; /* in the file */
} storage_use;

storage_use hansa_use_storage(const pickle_graph *graph, const storage_table *table, pickled persistent);

/* For a finished list: adds what its entries leave of each storage to the unlisted ones. This puts the table
 * out of order. */
hansa_status hansa_cover_storages(storage_table *table, tensor_list *list);

#endif
