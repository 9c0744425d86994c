/* Finding numbers in bytes of unknown type, with no parser. A wrong guess costs size, and nothing else. */
#ifndef HANSA_CODEC_GUESS_H
#define HANSA_CODEC_GUESS_H

#include <hansa/dtype.h>

typedef struct guessed_run {
    size_t start, end; /* whole elements */
    hansa_dtype dtype;
} guessed_run;

/* No run is shorter. */
enum { SHORTEST_RUN = 4096 };

/* Finds the first run of one width, phase and magnitude from byte `from` on. False if there is none. */
bool hansa_guess_run(const uint8_t *data, size_t size, size_t from, guessed_run *run);

#endif
