/* A file that is open to be read. */
#ifndef HANSA_FOLDER_INPUT_H
#define HANSA_FOLDER_INPUT_H

#include "folder/call.h"
#include "io/source.h"

#include <hansa/archive.h>
#include <hansa/model.h>

typedef struct input_file {
    const char *path;   /* for a stream, its name in messages */
    bool is_named_file; /* it is a regular file, and `path` leads to it */
    file_facts facts;
    hansa_source *source;
    hansa_model *model; /* once it is listed */
} input_file;

/* Follows links. The path must outlive the input. Close it whatever the result. */
hansa_status hansa_input_open(const path_call *call, const char *path, input_file *input);

/* The same for one of a set of regular files, of which only the first few keep a descriptor. */
hansa_status hansa_input_open_among(const path_call *call, const char *path, const file_facts *facts,
                                    size_t number, input_file *input);

/* Leaves *archive NULL, and succeeds, if there is no sound archive that may be read. Close both in any case.
 */
hansa_status hansa_open_if_archive(const path_call *call, const char *path, input_file *input,
                                   hansa_archive **archive);

void hansa_input_close(input_file *input);

/* Sets `model`. An archive's index is at its end, so a pipe is first copied to a temporary file. */
hansa_status hansa_input_list(path_call *call, input_file *input);

/* Fails unless its path still leads to the file, as it was when it was opened. */
hansa_status hansa_input_check_unchanged(const input_file *input);

/* Writes all of a source to a sink, and reports that as progress if `counts`. */
hansa_status hansa_pour(path_call *call, const hansa_source *source, hansa_sink *sink, bool counts);

#endif
