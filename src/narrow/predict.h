/* The bytes that a span of a narrow tensor probably has, from its wide values and its stored scales. */
#ifndef HANSA_NARROW_PREDICT_H
#define HANSA_NARROW_PREDICT_H

#include "codec/workspace.h"
#include "narrow/recipe.h"

typedef struct prediction {
    const narrow_recipe *recipe;
    narrow_span span;
    const uint8_t *wide; /* the span's values, in its own order */
    /* A writer gives the true bytes and the span's scales, and what a reader needs of them is appended to
     * `payload`. A reader gives `from` instead. */
    const uint8_t *data, *scales;
    buffer *payload;
    cursor *from;
    uint8_t *out;
} prediction;

hansa_status hansa_predict(codec_workspace *space, const prediction *job);

#endif
