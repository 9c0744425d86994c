/* A model behind a source that records what is read and what is hinted. */
#ifndef HANSA_TESTS_C_WATCHED_H
#define HANSA_TESTS_C_WATCHED_H

#include "support.h"

#include <stdatomic.h>

enum { MOST_HINTS = 64 };

typedef struct hint {
    uint64_t start, end;
} hint;

/* It must stay where it is. Only the count of bytes is safe with several threads. */
typedef struct watched {
    bytes file;
    hansa_source *source;
    hansa_model *model;
    _Atomic uint64_t bytes_read;
    _Atomic uint64_t bytes_unhinted; /* of reads that lay within no earlier hint */
    hint hints[MOST_HINTS];
    size_t hint_count;
} watched;

/* Takes the file over. The counts start after the model has been opened. */
void open_watched(watched *it, bytes file, bool takes_hints);
void reset_watched(watched *it);
void close_watched(watched *it);

/* A safetensors file of bfloat16 tensors of 512 bytes, whose values follow from their names. The tensor in
 * place i is number i * step modulo the count. */
bytes make_small_tensors(size_t count, size_t step);

/* The archive of a file, which is freed. */
bytes archive_of(bytes file, const hansa_compress_options *options);

#endif
