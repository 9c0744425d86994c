#include "spelling.h"

#include <stdbool.h>
#include <string.h>

/* A slip adds, drops or changes a letter, or swaps two. */
// NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as there are slips.
static bool is_within(size_t slips, const char *typed, size_t length, const char *name) {
    for (; length && *typed == *name; length--, name++)
        typed++;
    if (!length || !*name)
        return length + strlen(name) <= slips;
    if (!slips--)
        return false;
    bool is_swap = length > 1 && typed[0] == name[1] && typed[1] == name[0];
    return is_within(slips, typed + 1, length - 1, name) || is_within(slips, typed, length, name + 1) ||
           is_within(slips, typed + 1, length - 1, name + 1) ||
           (is_swap && is_within(slips, typed + 2, length - 2, name + 2));
}

void consider_name(spelling_guess *guess, const char *name) {
    /* Two slips would turn a short name into almost any other. */
    size_t most = strlen(name) > strlen("--base") ? 2 : 1;
    size_t distance = 0;
    if (!guess->length || strncmp(guess->typed, name, guess->length) != 0)
        while (distance <= most && !is_within(distance, guess->typed, guess->length, name))
            distance++;
    /* People drop letters more often than they add them, so the longer name wins a tie. */
    if (distance <= most &&
        (!guess->name || distance < guess->distance + (strlen(name) > strlen(guess->name)))) {
        guess->name = name;
        guess->distance = distance;
    }
}
