#include "archive/bands.h"

#include "copy/strided.h"
#include "core/bytes.h"
#include "core/error.h"
#include "os/threads.h"

#include <stdlib.h>

enum {
    /* Each band costs a pass over the matrix, so a huge one has larger bands rather than more. */
    USUAL_BAND_SIZE = 64 << 20,
    MOST_BANDS = 16,
    /* Of the bands that nobody is reading, beside the latest, which a slower thread may still want. */
    MOST_IDLE_SIZE = 32 << 20,
    /* The rows that are turned together stay in the second-level cache. */
    SLAB_SIZE = 512 << 10
};

typedef struct band {
    struct band *next;
    stored_matrix matrix;
    uint64_t start; /* in the transpose */
    size_t size;
    size_t used;    /* bytes that have been read from it */
    size_t readers; /* whoever fills it is one */
    bool is_filled;
    uint8_t bytes[];
} band;

/* ---- Filling ---- */

static hansa_status turn_slabs(band *made, buffer *slab) {
    const stored_matrix *matrix = &made->matrix;
    size_t width = matrix->type->bits / 8U;
    size_t row_size = matrix->columns * width;
    size_t skipped = made->start / matrix->rows;
    size_t taken = made->size / matrix->rows;
    size_t slab_rows = max_u64(SLAB_SIZE / row_size, 1);
    tensor_view turned = {.type = matrix->type,
                          .element_bits = matrix->type->bits,
                          .rank = 2,
                          .shape = {(int64_t)matrix->rows, (int64_t)(taken / width)},
                          .strides = {1, (int64_t)matrix->rows},
                          .count = (int64_t)(made->size / width),
                          .nbytes = made->size,
                          .data = made->bytes,
                          .size = made->size};
    TRY(hansa_buffer_reserve(slab, min_u64(slab_rows, matrix->rows) * row_size));
    source_expect(matrix->source, matrix->offset, matrix->rows * row_size);
    for (size_t first = 0, count = 0; first < matrix->rows; first += count) {
        count = min_u64(slab_rows, matrix->rows - first);
        TRY(hansa_source_read(matrix->source, matrix->offset + first * row_size, slab->data,
                              count * row_size));
        for (size_t row = 0; taken < row_size && row < count; row++)
            memmove(slab->data + row * taken, slab->data + row * row_size + skipped, taken);
        hansa_scatter(&turned, first * taken, slab->data, count * taken);
    }
    return HANSA_OK;
}

/* Bands within bands would multiply their passes. */
static _Thread_local bool is_filling;

static hansa_status fill(band *made) {
    buffer slab = {0};
    is_filling = true;
    hansa_status status = turn_slabs(made, &slab);
    is_filling = false;
    hansa_buffer_free(&slab);
    return status;
}

/* ---- Keeping ---- */

static os_lock lock = OS_LOCK_INIT;
static os_condition filled = OS_CONDITION_INIT;
static band *newest;
static bool watches_forks;

static void drop(band **link) {
    band *gone = *link;
    *link = gone->next;
    free(gone);
}

static void before_fork(void) {
    os_acquire(&lock);
}

static void after_fork(void) {
    os_release(&lock);
}

/* Whoever was filling, reading or waiting was another thread. */
static void after_fork_in_child(void) {
    watches_forks = true;
    while (newest)
        drop(&newest);
    filled = (os_condition)OS_CONDITION_INIT;
    os_release(&lock);
}

static void watch_forks(void) {
    watches_forks = watches_forks || os_watch_forks(before_fork, after_fork, after_fork_in_child);
}

static bool enter(void) {
    static os_once once = OS_ONCE_INIT;
    os_run_once(&once, watch_forks);
    if (watches_forks)
        os_acquire(&lock);
    return watches_forks;
}

static band *find(const stored_matrix *matrix, uint64_t start) {
    band *each = newest;
    while (each && (each->start != start || memcmp(&each->matrix, matrix, sizeof *matrix) != 0))
        each = each->next;
    return each;
}

static void drop_idle(void) {
    size_t idle = 0;
    for (band **link = newest ? &newest->next : &newest; *link;) {
        idle += (*link)->readers ? 0 : (*link)->size;
        if (!(*link)->readers && idle > MOST_IDLE_SIZE)
            drop(link);
        else
            link = &(*link)->next;
    }
}

static void leave_band(band *held, size_t used) {
    held->used += used;
    if (--held->readers || (held->is_filled && held->used < held->size))
        return;
    band **link = &newest;
    while (*link != held)
        link = &(*link)->next;
    drop(link);
}

/* Call it with the lock, which it gives up while it fills or waits. */
static hansa_status hold_band(const stored_matrix *matrix, uint64_t start, size_t size, band **held) {
    while ((*held = find(matrix, start)) && !(*held)->is_filled)
        os_wait(&filled, &lock);
    if (*held) {
        (*held)->readers++;
        return HANSA_OK;
    }
    drop_idle();
    band *made = malloc(sizeof *made + size);
    if (!made)
        return FAIL_MEMORY("a transposed tensor");
    *made = (band){newest, *matrix, start, size, .readers = 1};
    newest = made;
    os_release(&lock);
    hansa_status status = fill(made);
    os_acquire(&lock);
    made->is_filled = status == HANSA_OK;
    os_wake_all(&filled);
    if (made->is_filled)
        *held = made;
    else
        leave_band(made, 0);
    return status;
}

static hansa_status read_in_band(const stored_matrix *matrix, uint64_t start, size_t band_size, size_t offset,
                                 uint8_t *out, size_t size) {
    band *held = NULL;
    if (!enter())
        return FAIL_MEMORY("a transposed tensor");
    hansa_status status = hold_band(matrix, start, band_size, &held);
    os_release(&lock);
    if (!held)
        return status;
    memcpy(out, held->bytes + offset, size);
    os_acquire(&lock);
    leave_band(held, size);
    os_release(&lock);
    return HANSA_OK;
}

hansa_status hansa_read_transposed(const stored_matrix *matrix, uint64_t offset, uint8_t *out, size_t size) {
    if (is_filling)
        return FAIL(HANSA_ERROR_LIMIT, "a tensor is transposed twice on its way from file to file");
    uint64_t row_size = matrix->rows * (matrix->type->bits / 8U);
    uint64_t whole = row_size * matrix->columns;
    uint64_t step =
        row_size * divide_up(matrix->columns, min_u64(divide_up(whole, USUAL_BAND_SIZE), MOST_BANDS));
    for (size_t done = 0, part = 0; done < size; done += part) {
        uint64_t within = (offset + done) % step;
        uint64_t start = offset + done - within;
        part = min_u64(size - done, step - within);
        TRY(read_in_band(matrix, start, min_u64(step, whole - start), within, out + done, part));
    }
    return HANSA_OK;
}

void hansa_forget_bands(const void *owner) {
    if (!enter())
        return;
    for (band **link = &newest; *link;) {
        if ((*link)->matrix.owner == owner)
            drop(link);
        else
            link = &(*link)->next;
    }
    os_release(&lock);
}
