/* Which of a folder's files come first, so that the others can be made from them. */
#ifndef HANSA_MODEL_FILE_RANK_H
#define HANSA_MODEL_FILE_RANK_H

#include "model/narrow_tensors.h"
#include "model/repeats.h"

typedef struct shared_tensor {
    held_sketch sketch;
    narrow_tensor narrow;
    bool is_wide;
} shared_tensor;

/* The lowest comes first. */
unsigned hansa_rank_file(const shared_tensor *tensors, size_t count);

#endif
