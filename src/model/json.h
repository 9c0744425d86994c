/* Calls to Jansson that notice when memory runs out, which it does not always report. */
#ifndef HANSA_MODEL_JSON_H
#define HANSA_MODEL_JSON_H

#include "core/buffer.h"
#include "core/error.h"

#include <hansa/tensor.h>

#include <jansson.h>

/* Invalid text is no failure: it leaves *value NULL. */
hansa_status hansa_json_parse(hansa_text text, json_t **value, json_error_t *error);

/* Compactly. */
hansa_status hansa_json_append(const json_t *value, buffer *text);

#endif
