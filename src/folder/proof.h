/* Before an input is deleted, its output is read back and compared with it. */
#ifndef HANSA_FOLDER_PROOF_H
#define HANSA_FOLDER_PROOF_H

#include "folder/transaction.h"

typedef enum pairing { BOTH_ARE_PLAIN, OUTPUT_IS_ARCHIVE, INPUT_IS_ARCHIVE } pairing;

/* The input can seek, and the output is whole and still open. */
hansa_status hansa_prove_output(path_call *call, hansa_source *input, const output_file *output,
                                pairing pair);

#endif
