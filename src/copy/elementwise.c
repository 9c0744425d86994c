#include "copy/elementwise.h"

#include "copy/planner.h"
#include "copy/tiling.h"
#include "copy/views.h"
#include "core/error.h"
#include "runtime/parallel.h"

#include <stdlib.h>

enum {
    SHORT_COUNT = 1 << 14, /* up to this, a dense call goes straight to the kernel */
    SHORTEST_ROW = 256,    /* shorter rows are gathered, so that the kernel sees long spans */
    ROWS_TILE = 1 << 17,
    GATHERED_RUN = 256,
    GATHERED_SIZE = 256 << 10 /* for each operand */
};

typedef struct elementwise_plan {
    const elementwise *operation;
    int count; /* of operands */
    const tensor_view *views[MAX_OPERANDS];
    index_space space;
    tiling tiles;
    bool streams;
} elementwise_plan;

static void call_kernel(const elementwise_plan *plan, const int64_t *at, int64_t first, int64_t end,
                        bool streams) {
    uint8_t *places[MAX_OPERANDS] = {NULL};
    for (int operand = 0; operand < plan->count; operand++)
        places[operand] =
            plan->views[operand]->data + (at[operand] + first * plan->views[operand]->element_bits) / 8;
    if (first < end)
        plan->operation->kernel(plan->operation->job, places[0], (const uint8_t *const *)places + 1,
                                (size_t)(end - first), streams);
}

/* How many elements come before the output reaches a cache line with every operand on a byte; or -1. */
static int64_t count_to_line(const elementwise_plan *plan, int64_t start) {
    int64_t bits = (int64_t)(-((uintptr_t)plan->views[0]->data + (uintptr_t)start / 8) % CACHE_LINE) * 8;
    int64_t count = bits / plan->views[0]->element_bits;
    for (int operand = 1; operand < plan->count; operand++)
        if (count * plan->views[operand]->element_bits % 8)
            return -1;
    return bits % plan->views[0]->element_bits ? -1 : count;
}

static void run_rows(const void *job, uint64_t first, uint64_t end, uint8_t *scratch) {
    (void)scratch;
    const elementwise_plan *plan = job;
    for (uint64_t number = first; number < end; number++) {
        index_space tile;
        odometer walk;
        hansa_tiling_get(&plan->tiles, &plan->space, number, &tile);
        odometer_start(&walk, &tile, 1);
        int64_t length = tile.axes[0].length;
        do {
            /* Even in the cache, stores that straddle lines are slow enough to pay for a second call. */
            int64_t head = plan->streams || length > SHORT_COUNT ? count_to_line(plan, walk.at[0]) : -1;
            head = head < 0 || head > length ? length : head;
            call_kernel(plan, walk.at, 0, head, false);
            call_kernel(plan, walk.at, head, length, plan->streams);
        } while (odometer_next(&walk, &tile));
    }
}

static bool is_dense_in(const index_space *tile, int operand, int64_t bits) {
    for (int number = 0; number < tile->rank; bits *= tile->axes[number++].length)
        if (tile->axes[number].length > 1 && tile->axes[number].steps[operand] != bits)
            return false;
    return tile->starts[operand] % 8 == 0 && bits % 8 == 0;
}

/* Copies an operand's part of a tile to or from a dense buffer. */
static void exchange(const tensor_view *view, const index_space *tile, int operand, uint8_t *buffer) {
    int side = operand ? FROM : TO;
    copy_job job = {operand ? buffer : view->data,
                    operand ? view->data : buffer,
                    view->element_bits,
                    view->element_bits,
                    {.rank = tile->rank}};
    job.space.starts[side] = tile->starts[operand];
    int64_t step = view->element_bits;
    for (int number = 0; number < tile->rank; step *= tile->axes[number++].length) {
        job.space.axes[number] = (axis){tile->axes[number].length, {step, step}};
        job.space.axes[number].steps[side] = tile->axes[number].steps[operand];
    }
    hansa_copy_run_here(&job);
}

static size_t buffer_size(const elementwise_plan *plan, int operand) {
    return round_up(divide_up((uint64_t)plan->tiles.volume * plan->views[operand]->element_bits, 8),
                    CACHE_LINE);
}

static void run_gathered(const void *job, uint64_t first, uint64_t end, uint8_t *scratch) {
    const elementwise_plan *plan = job;
    for (uint64_t number = first; number < end; number++) {
        index_space tile;
        hansa_tiling_get(&plan->tiles, &plan->space, number, &tile);
        uint8_t *places[MAX_OPERANDS] = {NULL};
        uint8_t *buffer = scratch;
        for (int operand = 0; operand < plan->count; buffer += buffer_size(plan, operand++)) {
            const tensor_view *view = plan->views[operand];
            bool is_dense = is_dense_in(&tile, operand, view->element_bits);
            places[operand] = is_dense ? view->data + tile.starts[operand] / 8 : buffer;
            if (operand && !is_dense)
                exchange(view, &tile, operand, buffer);
        }
        size_t volume = 1;
        for (int i = 0; i < tile.rank; i++)
            volume *= (size_t)tile.axes[i].length;
        plan->operation->kernel(plan->operation->job, places[0], (const uint8_t *const *)places + 1, volume,
                                false);
        if (places[0] == scratch)
            exchange(plan->views[0], &tile, 0, scratch);
    }
}

/* Whether the kernel can work on the operands' rows where they lie. */
static bool has_plain_rows(const elementwise_plan *plan) {
    const index_space *space = &plan->space;
    if (!space->rank || (space->rank > 1 && space->axes[0].length < SHORTEST_ROW))
        return false;
    for (int operand = 0; operand < plan->count; operand++) {
        int64_t places = space->starts[operand];
        for (int number = 1; number < space->rank; number++)
            places |= space->axes[number].steps[operand];
        if (places % 8 || space->axes[0].steps[operand] != plan->views[operand]->element_bits)
            return false;
    }
    return space->axes[0].length * space->axes[0].steps[0] % 8 == 0 || view_is_flat(plan->views[0]);
}

static hansa_status run_apart(hansa_context *context, elementwise_plan *plan) {
    index_space *space = &plan->space;
    hansa_space_from_views(space, plan->views, plan->count);
    hansa_space_sort(space);
    int64_t widest = 8;
    for (int operand = 0; operand < plan->count; operand++)
        widest = (int64_t)max_u64((uint64_t)widest, plan->views[operand]->element_bits);
    bool by_rows = has_plain_rows(plan);
    int64_t most = by_rows ? ROWS_TILE : GATHERED_SIZE / (widest / 8);

    hansa_tiling_start(&plan->tiles, space);
    for (int operand = 0; operand < plan->count && !by_rows; operand++)
        hansa_tiling_grow(&plan->tiles, space, operand, GATHERED_RUN, most);
    hansa_tiling_grow(&plan->tiles, space, 0, most, most);
    hansa_tiling_finish(&plan->tiles, space, 0);

    parallel_loop loop = {by_rows ? run_rows : run_gathered, plan, plan->tiles.count,
                          (uint64_t)(plan->tiles.volume * widest / 8), 0};
    for (int operand = 0; operand < plan->count && !by_rows; operand++)
        loop.scratch_size += buffer_size(plan, operand);
    /* Tiles of a packed output may share a byte. */
    if (!by_rows && plan->views[0]->element_bits < 8)
        loop.turn_size = 0;
    return hansa_parallel_run(context, loop) ? HANSA_OK
                                             : FAIL_MEMORY("the scratch space of a strided operand");
}

hansa_status hansa_elementwise_run(hansa_context *context, const elementwise *operation) {
    const tensor_view *out = operation->out;
    if (!out->count)
        return HANSA_OK;
    TRY(hansa_view_check_writable(out));
    elementwise_plan plan;
    plan.operation = operation;
    plan.count = 1;
    plan.views[0] = out;
    plan.streams = outgrows_cache(out->nbytes);
    void *copies[MAX_INPUTS] = {NULL};
    bool is_short = out->count <= SHORT_COUNT && view_is_flat(out);
    hansa_status status = HANSA_OK;
    for (int i = 0; i < MAX_INPUTS && operation->inputs[i] && status == HANSA_OK; i++) {
        tensor_view *input = operation->inputs[i];
        /* In place, each line is in the cache by the time that it is written. */
        if (hansa_views_coincide(input, out))
            plan.streams = false;
        else
            status = hansa_view_detach(context, input, out, &copies[i]);
        is_short = is_short && view_is_flat(input);
        plan.views[plan.count++] = input;
    }
    if (status == HANSA_OK && is_short) {
        int64_t starts[MAX_OPERANDS];
        for (int operand = 0; operand < plan.count; operand++)
            starts[operand] = plan.views[operand]->offset * plan.views[operand]->element_bits;
        call_kernel(&plan, starts, 0, out->count, false);
    } else if (status == HANSA_OK) {
        status = run_apart(context, &plan);
    }
    if (status == HANSA_OK)
        hansa_view_clear_spare_bits(out);
    for (int i = 0; i < MAX_INPUTS; i++)
        free(copies[i]);
    return status;
}
