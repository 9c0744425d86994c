#include "model/json.h"

#include <errno.h>

/* Jansson takes up to 80 times the size of the text for its tree, and recurses. */
static hansa_status check_limits(hansa_text text) {
    size_t values = 0;
    long depth = 0;
    bool in_string = false;
    for (size_t at = 0; at < text.size; at++) {
        char next = text.data[at];
        at += in_string && next == '\\';
        in_string ^= next == '"';
        if (in_string)
            continue;
        values += next == ',' || next == '[' || next == '{';
        depth += (next == '[' || next == '{') - (next == ']' || next == '}');
        if (depth > DEEPEST_JSON)
            return FAIL(HANSA_ERROR_LIMIT, PAST_A_LIMIT "it nests more than %d levels deep", DEEPEST_JSON);
        if (values > MOST_JSON_VALUES)
            return FAIL(HANSA_ERROR_LIMIT, PAST_A_LIMIT "a part of it has more than %d values",
                        MOST_JSON_VALUES);
    }
    return HANSA_OK;
}

hansa_status hansa_json_parse(hansa_text text, json_t **value, json_error_t *error) {
    *value = NULL;
    TRY(check_limits(text));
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
