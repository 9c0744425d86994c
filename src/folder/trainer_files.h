/* The files of a checkpoint of transformers' Trainer. It stops if it finds no weights, but resumes without a
 * word if it finds no state of the optimizer, the scheduler or the random numbers. So wherever files go one
 * by one the weights go first, and they come back last. */
#ifndef HANSA_FOLDER_TRAINER_FILES_H
#define HANSA_FOLDER_TRAINER_FILES_H

#include "folder/call.h"

/* Trainer writes it last, and does not resume without it. */
#define TRAINER_MARK "trainer_state.json"

/* Both go by the name that the file has when it is not archived. */
bool hansa_has_trainer_model_name(const char *path);
bool hansa_has_trainer_state_name(const char *path);

/* Under any trainer. It may be a folder on the way that has the name. */
bool hansa_has_optimizer_name(const char *path);

/* Fails if removing this file would leave a checkpoint from which Trainer resumes without it. */
hansa_status hansa_check_state_may_go(const char *path);

/* For a file that is about to be restored to this path. */
hansa_status hansa_warn_of_compressed_state(const path_call *call, const char *path);

#endif
