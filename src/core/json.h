/* JSON. Jansson checks and builds every value, within limits and with its failed allocations noticed.
 *
 * One scanner of our own stands in front of it. It only finds where tokens and values lie, and checks
 * nothing. No packaged library does that job. A header of 100 MB must be cut into members in bounded memory,
 * which rules out whatever builds a tree (Jansson, json-c, cJSON) or an array of all tokens (jsmn). yajl
 * streams and gives offsets, but refuses the NaN and Infinity that Python writes into metadata and settings,
 * and cannot report a failed allocation. */
#ifndef HANSA_CORE_JSON_H
#define HANSA_CORE_JSON_H

#include "core/buffer.h"
#include "core/error.h"

#include <hansa/tensor.h>

#include <jansson.h>

enum {
    DEEPEST_JSON = 1000,
    MOST_JSON_VALUES = 1000000,
    /* An index of shards may list as many tensors, and has more beside them. */
    MOST_DOCUMENT_VALUES = MOST_JSON_VALUES + MOST_JSON_VALUES / 10
};

/* ---- Scanning ---- */

typedef struct json_scanner {
    hansa_text text;
    size_t at;
} json_scanner;

typedef struct json_span {
    size_t start;
    size_t size;
} json_span;

/* Any other token is known by its first character: a quote, a bracket, a comma or a colon. */
enum { TOKEN_END = 0, TOKEN_WORD = 'w' };

/* Takes the next token, and returns its kind. A word is a number, a constant, or anything invalid. */
int hansa_json_next_token(json_scanner *scanner, json_span *token);

/* Takes the text up to the next comma, colon or closing bracket that is outside all brackets: a name or a
 * whole value. Returns the token that ends it. */
int hansa_json_next_piece(json_scanner *scanner, json_span *piece);

/* ---- Values ---- */

/* Invalid text is no failure: it leaves *value NULL. `subject` is what an error calls the text. */
hansa_status hansa_json_parse(hansa_text text, const char *subject, json_t **value, json_error_t *error);

/* Gives NULL if the object lacks the key. No key of a parsed object holds a NUL. */
hansa_status hansa_json_find_member(const json_t *object, hansa_text key, json_t **value);

/* Compactly. */
hansa_status hansa_json_append(const json_t *value, buffer *text);

/* ---- Documents: a user's files, which are changed in a few places and written again ---- */

/* Gives HANSA_ERROR_WRONG_FORMAT unless the text is an object, after an optional byte order mark.
 *
 * Jansson would respell real numbers, and refuses huge integers, NaN and Infinity. So the tree holds those as
 * strings that start with a NUL, which only hansa_json_write_document() turns back. */
hansa_status hansa_json_read_document(hansa_text text, json_t **object);

/* A value that hansa_json_write_document() writes as this text. NULL if memory is short. */
json_t *hansa_json_carry(hansa_text text);

/* Appends it, indented by 2 and with a closing newline. */
hansa_status hansa_json_write_document(const json_t *object, buffer *text);

#endif
