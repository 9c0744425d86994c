/* Times memcpy, compression and decompression of a model file or its start, in memory and in turns. Prints
 * the medians in GB/s of the original as JSON: on one thread, on two that share the work, and on two that
 * each do all of it alone. The last is as much as this machine's second thread can add. */
#include "timing.h"

#include <hansa.h>

#include <pthread.h>

enum { ROUNDS = 21 };
enum { COPY, COMPRESS, DECOMPRESS, STEP_COUNT };
enum { ONE_THREAD, SHARING, APART, WAY_COUNT };

typedef struct job {
    int step;
    hansa_context *context;
    const hansa_compress_options *options;
    const uint8_t *model;
    size_t size, capacity, stored;
    uint8_t *copied, *archive, *restored;
} job;

static void check(hansa_status status) {
    if (status != HANSA_OK)
        give_up(hansa_last_error());
}

static void *take_step(void *argument) {
    job *own = argument;
    size_t size = 0;
    if (own->step == COPY)
        memcpy(own->copied, own->model, own->size);
    else if (own->step == COMPRESS)
        check(hansa_compress_buffer(own->context, own->model, own->size, own->archive, own->capacity,
                                    &own->stored, own->options));
    else
        check(hansa_decompress_buffer(own->context, own->archive, own->stored, own->restored, own->size,
                                      &size, NULL));
    return NULL;
}

static void take_together(job *first, job *second) {
    pthread_t helper;
    if (pthread_create(&helper, NULL, take_step, second) != 0)
        give_up("cannot start a thread");
    take_step(first);
    pthread_join(helper, NULL);
}

static void copy_halves(job whole) {
    job rest = whole;
    whole.size /= 2;
    rest.size -= whole.size;
    rest.model += whole.size;
    rest.copied += whole.size;
    take_together(&whole, &rest);
}

/* The seconds for each time that the model is gone through. */
static double time_step(job jobs[2], int way, int step) {
    jobs[0].step = jobs[1].step = step;
    check(hansa_set_num_threads(jobs[0].context, way == SHARING ? 2 : 1));
    double start = seconds_now();
    if (way == APART)
        take_together(&jobs[0], &jobs[1]);
    else if (way == SHARING && step == COPY)
        copy_halves(jobs[0]);
    else
        take_step(&jobs[0]);
    return (seconds_now() - start) / (way == APART ? 2 : 1);
}

static job new_job(const uint8_t *model, size_t size, const hansa_compress_options *options) {
    job own = {.options = options, .size = size, .capacity = hansa_compress_bound(size)};
    check(hansa_context_create(1, &own.context));
    own.model = memcpy(touched_memory(size), model, size);
    own.copied = touched_memory(size);
    own.archive = touched_memory(own.capacity);
    own.restored = touched_memory(size);
    return own;
}

static void end_job(job own) {
    if (memcmp(own.model, own.restored, own.size) != 0 || memcmp(own.model, own.copied, own.size) != 0)
        give_up("the restored model differs");
    hansa_context_destroy(own.context);
    free((void *)own.model);
    free(own.copied);
    free(own.archive);
    free(own.restored);
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 3)
        give_up("usage: memory_speed MODEL [MEBIBYTES | best]");
    size_t size = 0;
    uint8_t *model = read_whole_file(argv[1], &size);
    hansa_compress_options options = HANSA_COMPRESS_OPTIONS_INIT;
    if (argc == 3 && strcmp(argv[2], "best") == 0) {
        options.flags = HANSA_COMPRESS_BEST;
    } else if (argc == 3 && strtoul(argv[2], NULL, 10) << 20 < size) {
        size = strtoul(argv[2], NULL, 10) << 20;
        options.flags = HANSA_COMPRESS_RAW;
    }
    job jobs[2] = {new_job(model, size, &options), new_job(model, size, &options)};
    free(model);

    double times[WAY_COUNT][STEP_COUNT][ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        for (int way = 0; way < WAY_COUNT; way++)
            for (int step = 0; step < STEP_COUNT; step++)
                times[way][step][round] = time_step(jobs, way, step);
    end_job(jobs[0]);
    end_job(jobs[1]);

    double gigabytes = (double)size / 1e9;
    for (int way = 0; way < WAY_COUNT; way++)
        printf("%s{\"memcpy\": %.3f, \"compress\": %.3f, \"decompress\": %.3f}", way ? ", " : "[",
               gigabytes / median(times[way][COPY], ROUNDS), gigabytes / median(times[way][COMPRESS], ROUNDS),
               gigabytes / median(times[way][DECOMPRESS], ROUNDS));
    puts("]");
    return EXIT_SUCCESS;
}
