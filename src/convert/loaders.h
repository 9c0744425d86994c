/* Deciding a cast for every model in a set, so that the result loads wherever the input did. */
#ifndef HANSA_CONVERT_LOADERS_H
#define HANSA_CONVERT_LOADERS_H

#include "convert/parts.h"
#include "convert/target.h"

/* Takes the inventories and chooses the outcomes, or refuses. Nothing has been written by then. */
hansa_status hansa_decide_cast(const path_call *call, const cast_target *target,
                               const hansa_convert_options *options, model_set *set);

#endif
