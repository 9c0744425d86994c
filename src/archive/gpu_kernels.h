/* What the GPU's decoder of records is given.
 *
 * It takes stored, constant, planes and scaled chunks, and makes every check that the CPU would. It only says
 * whether it succeeded. The CPU then tries each chunk that is left, and gives its bytes or says what is
 * wrong. */
#ifndef HANSA_ARCHIVE_GPU_KERNELS_H
#define HANSA_ARCHIVE_GPU_KERNELS_H

#include "archive/record.h"
#include "codec/gpu_sizes.h"
#include "hash/secret.h"

enum {
    /* XXH3 treats shorter inputs otherwise. */
    LEAST_GPU_CHUNK = 241,
    /* So much after a record must be readable, and 3 bytes before it. In an archive, they are. */
    RECORD_MARGIN = 32,
    /* The longest tables, and as much as Hansa writes for scales. */
    LONGEST_GPU_TAIL = 10000 + 2 + MAX_GPU_PLANES * (1 + MAX_CASCADE_DESCRIPTION),
    /* Eight numbers for each KiB. */
    BLOCK_SUMS_SIZE = CHUNK_SIZE / 16
};

/* The chunk has LEAST_GPU_CHUNK to CHUNK_SIZE bytes. */
typedef struct __attribute__((aligned(16))) chunk_task {
    const uint8_t *record;
    uint8_t *out; /* aligned to 16 bytes */
    uint64_t content_offset;
    uint8_t entry[INDEX_ENTRY_SIZE];
    uint32_t is_done; /* which the kernel sets */
} chunk_task;

typedef struct chunk_job {
    chunk_task *tasks;
    uint32_t count;
    /* Each block has its own scratch space: the hash's sums, and then so much for the tiers' values. */
    uint32_t tiers_size;
    uint8_t *scratch;
    hash_secret secret;
} chunk_job;

typedef struct record_copy {
    uint8_t header[RECORD_HEADER_SIZE];
    uint8_t tail[LONGEST_GPU_TAIL + 8];
} record_copy;

typedef struct hash_input {
    vec16 block_sums[BLOCK_SUMS_SIZE / sizeof(vec16)];
    uint8_t last_stripe[64 + 4];
} hash_input;

typedef struct chunk_memory {
    /* One after another. */
    union {
        record_copy record;
        plane_stages stages;
        hash_input hash;
    } room;
    chunk_task task;
    uint64_t hash; /* that the record gives */
    gpu_planes planes;
    hash_secret secret;
} chunk_memory;

#endif
