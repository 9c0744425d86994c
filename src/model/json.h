/* Calls to Jansson that keep to limits, and notice when memory runs out, which it does not always report. */
#ifndef HANSA_MODEL_JSON_H
#define HANSA_MODEL_JSON_H

#include "core/buffer.h"
#include "core/error.h"

#include <hansa/tensor.h>

#include <jansson.h>

#define PAST_A_LIMIT "the safetensors header passes a limit: "

enum { DEEPEST_JSON = 1000, MOST_JSON_VALUES = 1000000 };

/* Invalid text is no failure: it leaves *value NULL. */
hansa_status hansa_json_parse(hansa_text text, json_t **value, json_error_t *error);

/* Compactly. */
hansa_status hansa_json_append(const json_t *value, buffer *text);

#endif
