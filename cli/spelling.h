/* Finding the name that a mistyped word was meant to be. */
#ifndef HANSA_CLI_SPELLING_H
#define HANSA_CLI_SPELLING_H

#include <stddef.h>

typedef struct spelling_guess {
    const char *typed;
    size_t length;
    const char *name; /* the nearest so far; NULL while none is near */
    size_t distance;
} spelling_guess;

/* A name is near if it starts with what was typed, or a slip or two would explain the difference. */
void consider_name(spelling_guess *guess, const char *name);

#endif
