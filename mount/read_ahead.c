#include "read_ahead.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_SIZE = 1 << 20,
    MOST_BLOCKS = 32,
    /* Requests that are served side by side arrive out of order. */
    RUN_SLACK = 1 << 20,
    SHORTEST_RUN = 256 << 10
};

typedef enum block_state { UNUSED, WANTED, DECODING, READY, FAILED } block_state;

typedef struct block {
    const open_file *file;
    uint64_t start;
    block_state state;
    size_t users;
    size_t given;         /* bytes, in answers */
    uint64_t last_wanted; /* by the clock */
    uint8_t *bytes;
} block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t block_is_wanted = PTHREAD_COND_INITIALIZER;
static pthread_cond_t block_is_done = PTHREAD_COND_INITIALIZER;
static block blocks[MOST_BLOCKS];
static uint64_t clock_count;
static uint64_t farthest_reach;

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static block *find(const open_file *file, uint64_t start) {
    for (block *each = blocks; each < blocks + MOST_BLOCKS; each++)
        if (each->state != UNUSED && each->file == file && each->start == start)
            return each;
    return NULL;
}

static block *oldest(bool is_wanted) {
    block *found = NULL;
    for (block *each = blocks; each < blocks + MOST_BLOCKS; each++)
        if (!each->users && (each->state == WANTED) == is_wanted &&
            (!found || each->last_wanted < found->last_wanted))
            found = each;
    return found;
}

/* The kernel keeps what it was given. So such a block is used again first, while the CPU still has it cached.
 */
static void leave(block *used, size_t given) {
    used->given += given;
    if (used->given >= BLOCK_SIZE)
        used->last_wanted = 0;
    if (!--used->users)
        pthread_cond_broadcast(&block_is_done);
}

/* It gives up the lock meanwhile. */
static void decode(block *chosen) {
    chosen->state = DECODING;
    chosen->users++;
    pthread_mutex_unlock(&lock);
    if (!chosen->bytes)
        chosen->bytes = aligned_alloc(4096, BLOCK_SIZE);
    size_t size = least(BLOCK_SIZE, chosen->file->size - chosen->start);
    bool is_ready = chosen->bytes && hansa_folder_file_read(NULL, chosen->file->original, chosen->start,
                                                            chosen->bytes, size) == HANSA_OK;
    pthread_mutex_lock(&lock);
    chosen->state = is_ready ? READY : FAILED;
    chosen->users--;
    pthread_cond_broadcast(&block_is_done);
}

static void *decode_for_ever(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) {
        block *next = oldest(true);
        if (next)
            decode(next);
        else
            pthread_cond_wait(&block_is_wanted, &lock);
    }
    return unused;
}

bool start_read_ahead(int threads) {
    uint64_t started = 0;
    pthread_t thread;
    while (started < least((uint64_t)threads, MOST_DECODING_THREADS) &&
           !(errno = pthread_create(&thread, NULL, decode_for_ever, NULL)))
        started++;
    farthest_reach = (started + 2) * BLOCK_SIZE;
    return started;
}

/* Gives the length of the run that a read belongs to. */
static uint64_t extend_run(open_file *file, uint64_t offset, uint64_t end) {
    read_run *runs = file->runs;
    read_run run = {offset, end};
    size_t found = 0;
    for (; found < RUNS_PER_FILE; found++)
        if (runs[found].end && offset <= runs[found].end + RUN_SLACK && runs[found].end <= end + RUN_SLACK)
            break;
    if (found < RUNS_PER_FILE)
        run = (read_run){least(runs[found].start, offset), end > runs[found].end ? end : runs[found].end};
    memmove(runs + 1, runs, least(found, RUNS_PER_FILE - 1) * sizeof *runs);
    runs[0] = run;
    return run.end - run.start;
}

static void want(const open_file *file, uint64_t start) {
    block *own = find(file, start);
    if (!own && (own = oldest(false))) {
        *own = (block){file, start, WANTED, .bytes = own->bytes};
        pthread_cond_signal(&block_is_wanted);
    }
    if (own)
        own->last_wanted = ++clock_count;
}

/* NULL if it is not there. A reader that would wait for it decodes it instead. */
static block *hold(const open_file *file, uint64_t start) {
    block *own = find(file, start);
    if (!own)
        return NULL;
    own->users++;
    if (own->state == WANTED)
        decode(own);
    while (own->state == DECODING)
        pthread_cond_wait(&block_is_done, &lock);
    if (own->state == READY)
        return own;
    leave(own, 0);
    return NULL;
}

bool answer_from_read_ahead(open_file *file, uint64_t offset, size_t size, answer_fn *answer, void *user) {
    uint64_t end = offset + size;
    uint64_t first = offset - offset % BLOCK_SIZE;
    size_t head = least(size, first + BLOCK_SIZE - offset);
    pthread_mutex_lock(&lock);
    /* What is read ahead in vain is thus never much more than what was used. */
    uint64_t length = extend_run(file, offset, end);
    uint64_t horizon = least(end + least(length, farthest_reach), file->size);
    for (uint64_t start = first; length >= SHORTEST_RUN && start < horizon; start += BLOCK_SIZE)
        want(file, start);
    block *held[2] = {size <= head + BLOCK_SIZE ? hold(file, first) : NULL};
    held[1] = held[0] && head < size ? hold(file, first + BLOCK_SIZE) : NULL;
    bool is_whole = held[head < size];
    if (is_whole) {
        pthread_mutex_unlock(&lock);
        struct iovec parts[] = {{held[0]->bytes + (offset - first), head},
                                {held[1] ? held[1]->bytes : NULL, size - head}};
        answer(user, parts, held[1] ? 2 : 1);
        pthread_mutex_lock(&lock);
    }
    for (size_t i = 0; i < 2 && held[i]; i++)
        leave(held[i], !is_whole ? 0 : i ? size - head : head);
    pthread_mutex_unlock(&lock);
    return is_whole;
}

void forget_read_ahead(const open_file *file) {
    pthread_mutex_lock(&lock);
    for (block *each = blocks; each < blocks + MOST_BLOCKS; each++) {
        while (each->file == file && each->users)
            pthread_cond_wait(&block_is_done, &lock);
        if (each->file == file)
            *each = (block){.bytes = each->bytes};
    }
    pthread_mutex_unlock(&lock);
}
