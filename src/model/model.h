/* An open model. */
#ifndef HANSA_MODEL_MODEL_H
#define HANSA_MODEL_MODEL_H

#include "model/safetensors.h"

#include <hansa/archive.h>

struct hansa_model {
    hansa_model_info info;
    const hansa_source *source;
    hansa_archive *archive; /* NULL for a plain file */
    tensor_list list;
    const hansa_model_entry **by_name;
    hansa_model_entry only_tensor;
};

static inline hansa_text entry_name(const hansa_model_entry *entry) {
    return (hansa_text){entry->name, entry->name_size};
}

/* How a base knows a tensor. */
uint64_t hansa_entry_key(const hansa_model_entry *entry);

/* A file of unknown format is matched with a base as if it were this one tensor. */
static inline hansa_model_entry entry_for_bytes(uint64_t size) {
    return (hansa_model_entry){.name = "", .dtype = HANSA_UNDEFINED, .size = size};
}

#endif
