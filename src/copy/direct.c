#include "copy/direct.h"

#include <assert.h>

enum { BUFFER = 2 };

/* In bytes, and tuned on Zen 3. */
enum {
    LONG_RUN = 2048, /* a unit this long needs no buffer */
    RUNS_TILE_SIZE = 256 << 10,
    LARGEST_TILE = 16 << 10,
    BUFFER_SIZE = LARGEST_TILE + LARGEST_TILE / 4,
    /* A tile's source is fetched while the one before it is copied, so this is also a distance. */
    USUAL_TILE = 4 << 10,
    STREAMED_TILE = 8 << 10
};

typedef struct ends {
    uint8_t *to;
    const uint8_t *from;
    int to_operand, from_operand;
    int64_t ahead;
} ends;

static void pad_to_plane(index_space *space) {
    while (space->rank < 2)
        space->axes[space->rank++] = (axis){.length = 1};
}

/* Calls the kernel on each plane of the two axes. */
static void run_planes(plane_kernel *kernel, size_t width, index_space *tile, int column_axis, int row_axis,
                       const ends *way) {
    axis *columns = &tile->axes[column_axis];
    axis *rows = &tile->axes[row_axis];
    copy_plane plane = {width,
                        columns->length,
                        columns->steps[way->to_operand],
                        columns->steps[way->from_operand],
                        rows->length,
                        rows->steps[way->to_operand],
                        rows->steps[way->from_operand],
                        way->ahead};
    columns->length = rows->length = 1;
    odometer walk;
    odometer_start(&walk, tile, column_axis + row_axis == 1 ? 2 : 1);
    do
        kernel(way->to + walk.at[way->to_operand], way->from + walk.at[way->from_operand], &plane);
    while (odometer_next(&walk, tile));
    columns->length = plane.columns;
    rows->length = plane.rows;
}

static plane_kernel *runs_kernel(const direct_plan *plan) {
    return plan->copy->streams ? plan->kernels->stream : hansa_copy_rows;
}

static void flush_buffer(const direct_plan *plan, index_space *tile, const uint8_t *buffer) {
    const axis *last = &tile->axes[plan->run_axes - 1];
    tile->axes[0] = (axis){last->length * last->steps[TO], {[TO] = 1, [BUFFER] = 1}};
    int rank = 1;
    for (int number = plan->run_axes; number < tile->rank; number++)
        if (tile->axes[number].length > 1)
            tile->axes[rank++] = tile->axes[number];
    tile->rank = rank;
    pad_to_plane(tile);
    run_planes(runs_kernel(plan), 1, tile, 0, 1, &(ends){plan->copy->to, buffer, TO, BUFFER, 0});
}

void hansa_direct_tiles(const void *job, uint64_t first, uint64_t end, uint8_t *scratch) {
    assert(first <= end && end <= ((const direct_plan *)job)->tiles.count);
    (void)scratch;
    const direct_plan *plan = job;
    const unit_copy *copy = plan->copy;
    _Alignas(CACHE_LINE) uint8_t buffer[BUFFER_SIZE];
    index_space tiles[2];
    hansa_tiling_get(&plan->tiles, &copy->space, first, &tiles[first % 2]);
    for (uint64_t number = first; number < end; number++) {
        index_space *tile = &tiles[number % 2];
        index_space *next = &tiles[1 - number % 2];
        hansa_tiling_get(&plan->tiles, &copy->space, number + 1, next);
        ends way = {copy->to, copy->from, TO, FROM, next->starts[FROM] - tile->starts[FROM]};
        if (plan->kernel == plan->kernels->stream)
            way.ahead = READ_AHEAD;
        if (plan->run_axes) {
            tile->starts[BUFFER] = 0;
            way.to = buffer;
            way.to_operand = BUFFER;
        }
        run_planes(plan->kernel, copy->width, tile, plan->column_axis, plan->row_axis, &way);
        if (plan->run_axes)
            flush_buffer(plan, tile, buffer);
    }
}

static void choose_kernel(direct_plan *plan, const index_space *space) {
    const copy_kernels *kernels = plan->kernels;
    int64_t width = (int64_t)plan->copy->width;
    uint8_t order[HANSA_MAX_RANK];
    hansa_space_order(space, FROM, order);
    int finest = order[0];
    plan->row_axis = finest ? finest : 1;
    const axis *columns = &space->axes[0];
    const axis *rows = &space->axes[plan->row_axis];
    int64_t step = columns->steps[FROM];
    bool fits_lanes = columns->steps[TO] == width && width <= COPY_HALF && !(width & (width - 1));
    bool shuffles = fits_lanes && width < COPY_HALF;
    bool is_long = columns->length * width >= COPY_VECTOR;
    bool crosses = shuffles && rows->steps[FROM] == width;

    if (fits_lanes && is_long && step == 0)
        plan->kernel = kernels->fill;
    else if (shuffles && is_long && step == -width)
        plan->kernel = kernels->reverse;
    else if (shuffles && is_long && step % width == 0 && step > width && step <= MOST_CHANNELS * width)
        plan->kernel = kernels->deinterleave;
    else if (crosses && (columns->length <= MOST_CHANNELS || columns->length == WIDE_CHANNELS) &&
             rows->steps[TO] == columns->length * width)
        plan->kernel = kernels->interleave;
    else if (crosses && columns->length * width >= COPY_HALF && rows->length * width >= COPY_HALF)
        plan->kernel = kernels->transpose;
    else
        plan->kernel = kernels->move;

    /* The plain kernel's inner loop follows the source, unless that would make it very short. */
    enum { SHORT_LOOP = 4 };
    bool turns = finest ? plan->tiles.extents[finest] >= SHORT_LOOP : columns->length <= SHORT_LOOP;
    if (plan->kernel == kernels->move && turns) {
        plan->column_axis = plan->row_axis;
        plan->row_axis = 0;
    }
}

/* Gives the tile its steps in the buffer, if its runs of output are worth one. */
static void plan_buffer(direct_plan *plan, index_space *space) {
    const int64_t *extents = plan->tiles.extents;
    int64_t run = (int64_t)plan->copy->width;
    int run_axes = 0;
    for (bool is_whole = true; is_whole && run_axes < space->rank && space->axes[run_axes].steps[TO] == run;
         run_axes++) {
        is_whole = extents[run_axes] == space->axes[run_axes].length;
        run *= extents[run_axes];
    }
    bool is_scattered = run < plan->tiles.volume * (int64_t)plan->copy->width;
    if (run < 2 * (int64_t)CACHE_LINE ||
        !(plan->copy->streams || (is_scattered && plan->kernel == plan->kernels->transpose)))
        return;
    plan->run_axes = run_axes;
    int64_t step = (int64_t)plan->copy->width;
    for (int number = 0; number < space->rank; step *= extents[number++]) {
        if (number == run_axes)
            step = spaced_run(step);
        space->axes[number].steps[BUFFER] = step;
    }
}

static void plan_runs(direct_plan *plan, index_space *space) {
    memmove(&space->axes[1], &space->axes[0], (size_t)space->rank++ * sizeof(axis));
    space->axes[0] = (axis){(int64_t)plan->copy->width, {1, 1}};
    pad_to_plane(space);
    plan->copy->width = 1;
    plan->kernel = runs_kernel(plan);
    hansa_tiling_start(&plan->tiles, space);
    hansa_tiling_grow(&plan->tiles, space, TO, RUNS_TILE_SIZE, RUNS_TILE_SIZE);
    hansa_tiling_finish(&plan->tiles, space, TO);
}

static void plan_units(direct_plan *plan, index_space *space) {
    int64_t width = (int64_t)plan->copy->width;
    int64_t most = LARGEST_TILE / width;
    int64_t usual = (plan->copy->streams ? STREAMED_TILE : USUAL_TILE) / width;
    pad_to_plane(space);
    hansa_tiling_start(&plan->tiles, space);
    hansa_tiling_grow(&plan->tiles, space, FROM, CACHE_LINE / width, most);
    hansa_tiling_grow(&plan->tiles, space, TO, OUTPUT_RUN / width, most);
    if (width >= 2 * (int64_t)CACHE_LINE)
        hansa_tiling_grow(&plan->tiles, space, TO, 2 * (int64_t)OUTPUT_RUN / width, most);
    hansa_tiling_grow(&plan->tiles, space, FROM, most, usual);
    hansa_tiling_grow(&plan->tiles, space, TO, most, usual);
    hansa_tiling_finish(&plan->tiles, space, FROM);
    choose_kernel(plan, space);
    plan_buffer(plan, space);
}

void hansa_direct_plan(direct_plan *plan, unit_copy *copy) {
    assert(copy->width > 0);
    assert(!hansa_space_may_revisit(&copy->space));
    plan->copy = copy;
    plan->kernels = copy_kernels_for(hansa_isa_level());
    plan->column_axis = plan->run_axes = 0;
    plan->row_axis = 1;
    (copy->width >= LONG_RUN || !copy->space.rank ? plan_runs : plan_units)(plan, &copy->space);
}

void hansa_copy_in_order(unit_copy *copy) {
    pad_to_plane(&copy->space);
    run_planes(copy_kernels_for(hansa_isa_level())->move, copy->width, &copy->space, 0, 1,
               &(ends){copy->to, copy->from, TO, FROM, 0});
}

void hansa_copy_directly(unit_copy *copy) {
    direct_plan plan;
    hansa_space_sort(&copy->space);
    copy->width = (size_t)hansa_space_fold_run(&copy->space, (int64_t)copy->width);
    hansa_direct_plan(&plan, copy);
    hansa_direct_tiles(&plan, 0, plan.tiles.count, NULL);
}
