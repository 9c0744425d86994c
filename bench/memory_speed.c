/* Times memcpy, compression and decompression of a model file or its start, in memory, on one thread and on
 * two, in turns. Prints the medians in GB/s of the original as JSON. */
#include "timing.h"

#include <hansa.h>

#include <pthread.h>

enum { ROUNDS = 21 };

typedef struct copy_job {
    uint8_t *to;
    const uint8_t *from;
    size_t size;
} copy_job;

static void *copy_part(void *argument) {
    const copy_job *job = argument;
    return memcpy(job->to, job->from, job->size);
}

static void copy(uint8_t *to, const uint8_t *from, size_t size, int threads) {
    size_t share = size / (size_t)threads;
    copy_job rest = {to + share, from + share, size - share};
    pthread_t helper;
    if (threads == 2 && pthread_create(&helper, NULL, copy_part, &rest) != 0)
        give_up("cannot start a thread");
    memcpy(to, from, share);
    if (threads == 2)
        pthread_join(helper, NULL);
}

static void check(hansa_status status) {
    if (status != HANSA_OK)
        give_up(hansa_last_error());
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 3)
        give_up("usage: memory_speed MODEL [MEBIBYTES]");
    size_t size = 0;
    uint8_t *model = read_whole_file(argv[1], &size);
    hansa_compress_options options = HANSA_COMPRESS_OPTIONS_INIT;
    size_t start_size = argc == 3 ? strtoul(argv[2], NULL, 10) << 20 : size;
    if (start_size < size) {
        size = start_size;
        options.flags = HANSA_COMPRESS_RAW;
    }
    size_t capacity = hansa_compress_bound(size);
    uint8_t *archive = touched_memory(capacity);
    uint8_t *copied = touched_memory(size);
    uint8_t *restored = touched_memory(size);

    double times[2][3][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int threads = 1; threads <= 2; threads++) {
            size_t stored = 0;
            size_t restored_size = 0;
            double marks[4] = {0};
            check(hansa_set_num_threads(NULL, threads));
            marks[0] = seconds_now();
            copy(copied, model, size, threads);
            marks[1] = seconds_now();
            check(hansa_compress_buffer(NULL, model, size, archive, capacity, &stored, &options));
            marks[2] = seconds_now();
            check(hansa_decompress_buffer(NULL, archive, stored, restored, size, &restored_size, NULL));
            marks[3] = seconds_now();
            for (int step = 0; step < 3; step++)
                times[threads - 1][step][round] = marks[step + 1] - marks[step];
        }
    }
    if (memcmp(model, restored, size) != 0 || memcmp(model, copied, size) != 0)
        give_up("the restored model differs");

    double gigabytes = (double)size / 1e9;
    for (int i = 0; i < 2; i++)
        printf("%s{\"memcpy\": %.3f, \"compress\": %.3f, \"decompress\": %.3f}%s", i ? "" : "[",
               gigabytes / median(times[i][0], ROUNDS), gigabytes / median(times[i][1], ROUNDS),
               gigabytes / median(times[i][2], ROUNDS), i ? "]\n" : ", ");
    free(model);
    free(archive);
    free(copied);
    free(restored);
    return EXIT_SUCCESS;
}
