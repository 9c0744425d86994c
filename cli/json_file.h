/* JSON files that are changed in a few places and written again.
 *
 * Jansson would respell their real numbers, and refuses the Infinity and NaN that Python writes. So such
 * numbers are carried through it as marked strings. */
#ifndef HANSA_CLI_JSON_FILE_H
#define HANSA_CLI_JSON_FILE_H

#include <jansson.h>

/* Reports its own errors, and then gives NULL. */
json_t *load_json_object(const char *path);

/* The caller frees it. */
char *json_file_text(const json_t *content);

#endif
