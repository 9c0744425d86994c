/* An open model. */
#ifndef HANSA_MODEL_MODEL_H
#define HANSA_MODEL_MODEL_H

#include "formats/formats.h"

#include <hansa/archive.h>

struct hansa_model {
    hansa_model_info info;
    const hansa_source *stored;
    const hansa_source *original; /* the same, unless that is an archive */
    hansa_archive *archive;       /* NULL for a plain file */
    const file_format *format;
    tensor_list list;
    const hansa_model_entry **by_name;
    hansa_model_entry only_tensor;
    bool awaits_base; /* it is a delta of a whole file, so its header could not be read */
};

/* For when the archive has been given a base: lists a model that awaited one. With a wrong one it stays as it
 * was, and reading says so. */
hansa_status hansa_model_list_with_base(hansa_model *model);

/* How a base knows a tensor. */
uint64_t hansa_entry_key(const hansa_model_entry *entry);

/* A whole file is matched with a base as if it were this one tensor. */
static inline hansa_model_entry entry_for_bytes(uint64_t size) {
    return (hansa_model_entry){.name = "", .dtype = HANSA_UNDEFINED, .size = size};
}

#endif
