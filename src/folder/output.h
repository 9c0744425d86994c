/* One output file: staged, unless it is a pipe or a device. */
#ifndef HANSA_FOLDER_OUTPUT_H
#define HANSA_FOLDER_OUTPUT_H

#include "folder/input.h"
#include "folder/transaction.h"

typedef struct lone_output {
    const char *name; /* for messages */
    bool is_staged;
    transaction change;
    output_file file;
} lone_output;

/* `input` is what the output is made from, or NULL. End it whatever the result. */
hansa_status hansa_lone_output_begin(const transaction_plan *plan, const input_file *input,
                                     lone_output *output);
void hansa_lone_output_end(lone_output *output);

#endif
