/* An open model. */
#ifndef HANSA_MODEL_MODEL_H
#define HANSA_MODEL_MODEL_H

#include "formats/formats.h"
#include "os/files.h"

#include <hansa/archive.h>

/* Another file that holds some of a model's tensors. */
typedef struct data_file {
    file_facts facts;
    hansa_source *source;
    hansa_model *model; /* which lists nothing */
} data_file;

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
    buffer data_files;
};

static inline data_file *data_files_of(const hansa_model *model) {
    return (data_file *)model->data_files.data;
}

static inline size_t data_file_count(const hansa_model *model) {
    return model->data_files.size / sizeof(data_file);
}

/* The model in whose original the entry's offset lies. */
static inline const hansa_model *holder_of(const hansa_model *model, const hansa_model_entry *entry) {
    return entry->holder ? entry->holder : model;
}

typedef enum model_extent { ONLY_BYTES, OWN_TENSORS, ALL_TENSORS } model_extent;

/* As hansa_model_open(), which lists all. */
hansa_status hansa_model_open_to(hansa_context *context, hansa_source *source, model_extent extent,
                                 hansa_model **model);

/* For when the archive has been given a base: lists a model that awaited one. With a wrong one it stays as it
 * was, and reading says so. */
hansa_status hansa_model_list_with_base(hansa_model *model);

/* Puts a tensor's name before the message of a failure in its chunk. Accepts NULL. */
void hansa_blame_stored_tensor(const hansa_model_entry *entry);

/* How a base knows a tensor. */
uint64_t hansa_entry_key(const hansa_model_entry *entry);

/* A whole file is matched with a base as if it were this one tensor. */
static inline hansa_model_entry entry_for_bytes(uint64_t size) {
    return (hansa_model_entry){.name = "", .dtype = HANSA_UNDEFINED, .size = size};
}

#endif
