/* The first pass reads a tile of the source, eight long runs at a time, and writes it in that order to a
 * stage in the cache. The second takes runs of the output from there. Both are direct copies. */
#include "copy/staged.h"

#include <assert.h>
#include <stdlib.h>

enum { STAGE = 2 };

/* One Zen 3 core reads up to 8 or 16 runs at once at full speed if they are some pages long, and 32 runs at
 * half of it. */
enum { MOST_STREAMS = 16, STREAM_DISTANCE = 256, SOURCE_RUN = 8 << 10, STAGE_SIZE = 2 << 20 };

typedef struct staged_plan {
    const unit_copy *copy;
    tiling tiles;
} staged_plan;

/* Cuts the first axis into groups of eight columns. Returns whether it is now short. */
static bool split_off_columns(index_space *tile) {
    int64_t columns = WIDE_CHANNELS;
    if (tile->axes[0].length < 2 * columns)
        return true;
    if (tile->axes[0].length % columns || tile->rank == HANSA_MAX_RANK)
        return false;
    memmove(&tile->axes[1], &tile->axes[0], (size_t)tile->rank++ * sizeof(axis));
    tile->axes[0].length = columns;
    tile->axes[1].length /= columns;
    tile->axes[1].steps[TO] *= columns;
    tile->axes[1].steps[FROM] *= columns;
    return true;
}

static void lay_out_stage(index_space *tile, int64_t width) {
    bool columns_first = split_off_columns(tile);
    uint8_t order[HANSA_MAX_RANK];
    hansa_space_order(tile, FROM, order);
    int64_t step = width;
    if (columns_first) {
        tile->axes[0].steps[STAGE] = step;
        step *= tile->axes[0].length;
    }
    bool is_spaced = false;
    for (int i = 0; i < tile->rank; i++) {
        axis *along = &tile->axes[order[i]];
        if (columns_first && order[i] == 0)
            continue;
        if (!is_spaced && step >= OUTPUT_RUN) {
            step = spaced_run(step);
            is_spaced = true;
        }
        along->steps[STAGE] = step;
        step *= along->length;
    }
}

static void copy_between(const index_space *tile, int to, int from, unit_copy *pass) {
    pass->space.rank = tile->rank;
    for (int number = 0; number < tile->rank; number++) {
        const axis *along = &tile->axes[number];
        pass->space.axes[number] = (axis){along->length, {along->steps[to], along->steps[from]}};
    }
    pass->space.starts[TO] = tile->starts[to];
    pass->space.starts[FROM] = tile->starts[from];
    hansa_copy_directly(pass);
}

static void copy_tiles(const void *job, uint64_t first, uint64_t end, uint8_t *stage) {
    const staged_plan *plan = job;
    const unit_copy *copy = plan->copy;
    for (uint64_t number = first; number < end; number++) {
        index_space tile;
        hansa_tiling_get(&plan->tiles, &copy->space, number, &tile);
        lay_out_stage(&tile, (int64_t)copy->width);
        copy_between(&tile, STAGE, FROM, &(unit_copy){.to = stage, .from = copy->from, .width = copy->width});
        copy_between(&tile, TO, STAGE,
                     &(unit_copy){.to = copy->to, .from = stage, .width = copy->width, .streams = true});
    }
}

/* How many distant places of the source a run of the output comes from. */
static int64_t count_streams(const index_space *space, int64_t width) {
    tiling run;
    hansa_tiling_start(&run, space);
    hansa_tiling_grow(&run, space, TO, OUTPUT_RUN / width, OUTPUT_RUN / width);
    int64_t streams = 1;
    for (int number = 0; number < space->rank; number++)
        if (llabs(space->axes[number].steps[FROM]) >= STREAM_DISTANCE)
            streams *= run.extents[number];
    return streams;
}

static bool has_source_runs(const index_space *space, int64_t width) {
    uint8_t order[HANSA_MAX_RANK];
    hansa_space_order(space, FROM, order);
    return llabs(space->axes[order[0]].steps[FROM]) < width + CACHE_LINE;
}

bool hansa_copy_staged(hansa_context *context, const unit_copy *copy) {
    assert(copy->width > 0);
    assert(!hansa_space_may_revisit(&copy->space));
    const index_space *space = &copy->space;
    int64_t width = (int64_t)copy->width;
    if (count_streams(space, width) <= MOST_STREAMS || !has_source_runs(space, width))
        return false;
    staged_plan plan = {.copy = copy};
    int64_t most = STAGE_SIZE / width;
    hansa_tiling_start(&plan.tiles, space);
    hansa_tiling_grow(&plan.tiles, space, TO, OUTPUT_RUN / 2 / width, most);
    hansa_tiling_grow(&plan.tiles, space, FROM, SOURCE_RUN / width, most);
    hansa_tiling_grow(&plan.tiles, space, TO, OUTPUT_RUN / width, most);
    hansa_tiling_grow(&plan.tiles, space, FROM, most, most / 8);
    hansa_tiling_finish(&plan.tiles, space, TO);
    uint64_t size = (uint64_t)(plan.tiles.volume * width);
    return hansa_parallel_run(context,
                              (parallel_loop){copy_tiles, &plan, plan.tiles.count, size, size + size / 4});
}
