/* How the magnitudes of a model's floats are spread, and which narrow types hold them. */
#ifndef HANSA_CLI_HISTOGRAM_H
#define HANSA_CLI_HISTOGRAM_H

#include <hansa.h>

#include <jansson.h>

typedef struct magnitudes magnitudes;

/* The caller frees it. */
magnitudes *new_magnitudes(void);

/* Counts the tensor's values as they are stored, if it is a float. */
hansa_status count_magnitudes(const hansa_model *model, const hansa_model_entry *entry, magnitudes *counts);

json_t *describe_magnitudes(const magnitudes *counts);
void draw_histogram(const json_t *histogram);

#endif
