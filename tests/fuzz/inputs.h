/* The seeds that a target has made. */
#ifndef HANSA_TESTS_FUZZ_INPUTS_H
#define HANSA_TESTS_FUZZ_INPUTS_H

#include "fuzz.h"

enum { MOST_SEEDS = 256 };

extern bytes seeds[MOST_SEEDS];
extern size_t seed_count;

#endif
