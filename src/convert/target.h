/* What a cast is to give, from the words that say it. */
#ifndef HANSA_CONVERT_TARGET_H
#define HANSA_CONVERT_TARGET_H

#include "folder/call.h"
#include "os/pattern.h"

#include <hansa/convert.h>

typedef struct cast_target {
    hansa_scheme scheme; /* for a plain cast, only the type is set */
    bool saturate, as_stored, ignores_loader;
    os_pattern *keep;
    size_t keep_count;
} cast_target;

/* Free the target whatever the result. */
hansa_status hansa_parse_target(const path_call *call, const hansa_cast_target *words, cast_target *target);
void hansa_target_free(cast_target *target);

hansa_status hansa_target_keeps(const cast_target *target, hansa_text name, bool *keeps);

#endif
