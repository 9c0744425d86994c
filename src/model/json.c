#include "model/json.h"

#include <errno.h>

hansa_status hansa_json_parse(hansa_text text, json_t **value, json_error_t *error) {
    errno = 0;
    *value = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, error);
    return !*value && errno == ENOMEM ? FAIL_MEMORY("the safetensors header") : HANSA_OK;
}

typedef struct json_output {
    buffer *text;
    bool has_failed;
} json_output;

/* Jansson 2.14 goes on after a key that could not be written, so a failure must last. */
static int append_text(const char *text, size_t size, void *user) {
    json_output *output = user;
    output->has_failed = output->has_failed || hansa_buffer_append(output->text, text, size) != HANSA_OK;
    return -output->has_failed;
}

hansa_status hansa_json_append(const json_t *value, buffer *text) {
    int failed = json_dump_callback(value, append_text, &(json_output){.text = text}, JSON_COMPACT);
    return failed ? FAIL_MEMORY("the safetensors header") : HANSA_OK;
}
