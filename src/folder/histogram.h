/* How the magnitudes of a model's floats are spread, and which narrow types hold them. */
#ifndef HANSA_FOLDER_HISTOGRAM_H
#define HANSA_FOLDER_HISTOGRAM_H

#include "folder/call.h"

#include <hansa/model.h>

#include <jansson.h>

typedef struct magnitudes magnitudes;

/* The caller frees it. */
hansa_status hansa_new_magnitudes(magnitudes **counts);

/* Counts the tensor's values as they are stored, if it is a float. */
hansa_status hansa_count_magnitudes(path_call *call, const hansa_model *model, const hansa_model_entry *entry,
                                    magnitudes *counts);

/* Fails if nothing was counted. */
hansa_status hansa_describe_magnitudes(const magnitudes *counts, json_t **histogram);

#endif
