/* Deciding a cast for every model in a set, so that the result loads wherever the input did. */
#ifndef HANSA_CONVERT_LOADERS_H
#define HANSA_CONVERT_LOADERS_H

#include "convert/parts.h"
#include "convert/target.h"

/* Takes the inventories and chooses the outcomes, or refuses. Nothing has been written by then. */
hansa_status hansa_decide_cast(const path_call *call, const cast_target *target,
                               const hansa_convert_options *options, model_set *set);

/* Refuses a matrix of a loadable model that a type with no scales has mostly made zero. */
hansa_status hansa_check_not_wiped_out(const path_call *call, const cast_target *target, const model_set *set,
                                       const hansa_conversion *result);

#endif
