/* Each fuzz_*.c checks one property of one parser, on any bytes. libFuzzer drives it, or else replay.c. */
#ifndef HANSA_TESTS_FUZZ_FUZZ_H
#define HANSA_TESTS_FUZZ_FUZZ_H

#include "golden.h"

#include "archive/container.h"
#include "core/cursor.h"

/* A target defines these two. The second passes its sound inputs to add_seed(). */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void make_seeds(void);

/* One input, from several pieces. */
void add_seed(const bytes *pieces, size_t count);

#define ADD_SEED(...) add_seed((bytes[]){__VA_ARGS__}, COUNT_OF(((bytes[]){__VA_ARGS__})))
#define NUMBER(value, size) ((bytes){(uint8_t *)&(uint64_t){value}, size})

/* Calls `visit` with each record of the golden archives, and its content offset. */
void each_golden_record(void (*visit)(record header, bytes payload, uint64_t content_offset));

/* The next `size` bytes, or all that are left, in an allocation of just that size. */
bytes take_copy(cursor *from, size_t size);

#endif
