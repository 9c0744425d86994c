/* Open model files, and the base that they can make. All functions here report their own errors. */
#ifndef HANSA_CLI_MODELS_H
#define HANSA_CLI_MODELS_H

#include "transfer.h"

#include <hansa.h>

typedef struct model_file {
    input_file input;
    hansa_source *source;
    hansa_model *model;
} model_file;

/* The path must outlive it. An archive's index is at its end, so a pipe is first copied to a temporary file.
 * Close it whatever the result. */
bool open_model(const options *settings, const char *path, model_file *file);
/* The same for a file that is open already, and stays so. */
bool open_model_at(const options *settings, const char *path, int fd, model_file *file);
void close_model(model_file *file);

/* Opens what --base names, if anything, for the rest of the run. */
bool open_base(const options *settings);
void close_base(void);

/* NULL if there is none. */
const hansa_base *the_base(void);

/* Whether this file is the base, or one of its files. */
bool base_holds(const struct stat *file);

#endif
