/* What encoding and decoding share, on the CPU and on a GPU: the checked operands, the ranking and the
 * errors. */
#ifndef HANSA_HANS_LAYOUT_H
#define HANSA_HANS_LAYOUT_H

#include "core/view.h"
#include "hans/kernels.h"

typedef struct hans_buffer {
    uint8_t *data;
    size_t size;
} hans_buffer;

typedef struct hans_job {
    const hans_kernels *kernels;
    hansa_hans_options options;
    tensor_view tensor;
    uint8_t *values; /* NULL if the tensor has gaps */
    value_form form;
    size_t rows;
    hans_buffer pdf;
    hans_buffer mantissa;
    hans_buffer fixed;
    hans_buffer var;
    size_t cores; /* for encoding; the decoder takes it from the header */
} hans_job;

/* Checks every rule that holds both ways. `tensor_name` is for messages. */
hansa_status hansa_hans_prepare(hansa_device device, const hansa_tensor *tensor, const char *tensor_name,
                                const hansa_tensor *pdf, const hansa_tensor *mantissa,
                                const hansa_tensor *fixed, const hansa_tensor *var,
                                const hansa_hans_options *options, hans_job *job);

/* The one more rule for encoding. */
hansa_status hansa_hans_check_room(const hans_job *job);

/* For decoding. Of `fixed` it reads only the header. */
hansa_status hansa_hans_check_header(const hans_job *job);

/* Both fail. */
hansa_status hansa_hans_refuse_spill(const hans_job *job, size_t spilled_rows);
hansa_status hansa_hans_refuse_stream(size_t core);

static inline core_division hans_division(const hans_job *job) {
    return divide_among(job->cores, job->rows, job->fixed.size, job->options.reshuff);
}

static inline size_t hans_most_cores(const hans_job *job) {
    return min_u64(job->rows * ROW_VALUES / LEAST_CORE_VALUES, HANSA_HANS_MAX_CORES);
}

/* The rows that go into the pdf; 0 if that is only read. */
static inline size_t hans_counted_rows(const hans_job *job) {
    size_t wanted = job->options.sample_rows ? job->options.sample_rows : job->rows;
    return job->options.statistic ? min_u64(wanted, job->rows) : 0;
}

/* The top byte of each rank, from the job's pdf. */
hansa_status hansa_hans_rank_bytes(const hans_job *job, uint8_t top_bytes[256]);

/* A thread is worth waking for this many values. */
static inline uint64_t hans_threads(const hans_job *job) {
    return min_u64(job->cores, divide_up(job->rows * ROW_VALUES, 1 << 19));
}

/* Turns a 0 or 1 for each line into a bit for each. The product carries byte i's flag to bit 56 + i. */
static inline uint64_t gather_flags(const uint8_t flags[TILE_ROWS]) {
    uint64_t bits = 0;
    for (size_t at = 0; at < TILE_ROWS; at += 8)
        bits |= load_le(flags + at, 8) * 0x0102040810204080U >> 56 << at;
    return bits;
}

static inline uint8_t *mantissa_of_row(const hans_job *job, size_t row) {
    return job->mantissa.data + row * ROW_VALUES * (job->form.width - 1);
}

#endif
