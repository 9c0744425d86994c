/* What the C benchmarks share. */
#ifndef HANSA_BENCH_TIMING_H
#define HANSA_BENCH_TIMING_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline double seconds_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

static inline __attribute__((noreturn)) void give_up(const char *reason) {
    fprintf(stderr, "%s\n", reason);
    exit(EXIT_FAILURE);
}

static inline uint8_t *touched_memory(size_t size) {
    uint8_t *memory = malloc(size + 1);
    if (!memory)
        give_up("out of memory");
    return memset(memory, 1, size);
}

static inline uint8_t *read_whole_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END) != 0)
        give_up("cannot open the model");
    *size = (size_t)ftell(file);
    uint8_t *data = touched_memory(*size);
    if (fseek(file, 0, SEEK_SET) != 0 || fread(data, 1, *size, file) != *size)
        give_up("cannot read the model");
    fclose(file);
    return data;
}

#endif
