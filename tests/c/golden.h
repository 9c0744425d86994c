/* The files of tests/golden, as samples of every codec. */
#ifndef HANSA_TESTS_C_GOLDEN_H
#define HANSA_TESTS_C_GOLDEN_H

#include "support.h"

/* Calls `visit` with each file that matches, and returns how many do. */
size_t each_golden_file(const char *pattern, void (*visit)(bytes file));

/* The caller frees it. */
bytes golden_file(const char *name);

/* What all the deltas need. It lasts as long as the process. */
const hansa_base *golden_base(void);

/* Gives each record the check that it should have, a stored chunk its hash too, and the archive a new
 * closing. Whatever follows the last whole record is dropped. The caller frees the result. */
bytes resealed(bytes archive);

/* For hansa_source_from_read(), with `bytes` that it uses up: a pipe that gives a few at a time. */
int trickle(void *user, void *out, size_t capacity, size_t *size);

/* The three ways to read an archive. `out` gives its capacity, and gets the size. */
typedef enum archive_route { FROM_MEMORY, FROM_PIPE, BY_INDEX, ROUTE_COUNT } archive_route;
hansa_status restore_by(archive_route route, bytes archive, const hansa_base *base, bytes *out);

#endif
