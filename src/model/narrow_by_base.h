/* Finding in a base the wide tensors of those that it lacks by name. */
#ifndef HANSA_MODEL_NARROW_BY_BASE_H
#define HANSA_MODEL_NARROW_BY_BASE_H

#include "archive/aliasing.h"
#include "archive/stream.h"
#include "formats/tensor_list.h"
#include "model/wide_search.h"

/* A part's number stands for its owner, since a base does not say which file has it. */
hansa_status hansa_add_wide_parts(wide_search *search, const hansa_base *base, memory_set saved);

/* Gives ranges that have no base their wide tensor, unless that lies in `saved`. Their recipes go into the
 * empty buffer, which must outlive them. The source can seek. */
hansa_status hansa_narrow_by_base(const hansa_source *source, const tensor_list *list, const hansa_base *base,
                                  memory_set saved, typed_range *ranges, size_t count, buffer *recipes);

#endif
