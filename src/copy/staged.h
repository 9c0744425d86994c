/* A large copy through a stage in the cache, for when the source's runs lie across the output's. */
#ifndef HANSA_COPY_STAGED_H
#define HANSA_COPY_STAGED_H

#include "copy/direct.h"

/* For a sorted space that visits no output twice. False if it did nothing, because one pass is as good or
 * memory is short. */
bool hansa_copy_staged(hansa_context *context, const unit_copy *copy);

#endif
