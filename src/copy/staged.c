/* Cuts the copy's matrices into tiles, and tells the crossing kernel where each one's columns and rows are.
 * Tiles advance along the rows, so that each piece of a row completes the last line of the piece before. */
#include "copy/staged.h"

#include "copy/matrices.h"

#include <assert.h>

/* In bytes, and tuned on Zen 5. Its second-level cache holds two tiles. Tiles of half the size are up to a
 * quarter slower for narrow units, and larger ones gain nothing. */
enum { TILE_SIZE = 256 << 10, LONGEST_PIECE = 2 << 10 };

typedef struct staged_plan {
    const unit_copy *copy;
    matrices shape;
    bool is_joined;
    int64_t columns, rows;           /* of a whole tile */
    int64_t column_parts, row_parts; /* of a matrix */
    uint64_t tiles, turn_tiles;
} staged_plan;

/* Where a tile is in its matrix, and where its first column meets the matrix's first row in the output. */
typedef struct tile_place {
    int64_t row, column;
    uint8_t *to;
} tile_place;

static tile_place find_tile(const staged_plan *plan, uint64_t number, crossing_tile *tile) {
    const matrices *shape = &plan->shape;
    int64_t strip = (int64_t)number / plan->column_parts;
    int64_t column = (int64_t)number % plan->column_parts * plan->columns;
    int64_t row = strip % plan->row_parts * plan->rows;
    tile->columns = least(plan->columns, shape->columns.length - column);
    tile->rows = least(plan->rows, shape->rows.length - row);
    odometer matrix;
    odometer_start_at(&matrix, &shape->stack, 0, strip / plan->row_parts);
    hansa_chain_list(&shape->columns, FROM, column, tile->columns,
                     plan->copy->from + matrix.at[FROM] + row * shape->from_row, tile->sources);
    for (int64_t extra = tile->columns; extra % COLUMN_BLOCK; extra++)
        tile->sources[extra] = tile->sources[extra - 1];
    return (tile_place){row, column, plan->copy->to + matrix.at[TO] + column * shape->to_column};
}

/* Says where the written tile goes, and whether the one that is read continues it. */
static void find_targets(const staged_plan *plan, tile_place written, tile_place read, crossing *step) {
    step->starts = step->ends;
    if (plan->is_joined) {
        int64_t row_size = plan->columns * step->width;
        int64_t size = step->written.rows * row_size;
        step->targets[0] = written.to + written.row * row_size;
        step->ends =
            !step->read.rows || read.to + read.row * row_size != step->targets[0] + size || size < CACHE_LINE;
        fetch_ends((uintptr_t)step->targets[0], (size_t)size, false, step->ends);
        fetch_ends((uintptr_t)read.to + (uintptr_t)(read.row * row_size), 0, step->ends, false);
    } else {
        hansa_chain_list(&plan->shape.rows, TO, written.row, step->written.rows, written.to,
                         (const uint8_t **)step->targets);
        step->ends = !step->read.rows || read.column == 0;
    }
}

/* For lines that are not wanted in the first-level cache. The address may lie outside every buffer. */
static void open_page(uintptr_t address) {
    enum { READING = 0, SECOND_LEVEL = 2 };
    __builtin_prefetch((const void *)address, READING, SECOND_LEVEL);
}

/* Asks for both ends of every column at once, so that the core looks their pages up side by side. One after
 * another, those look-ups cost a fifth of the speed of a transpose of 256 MiB. Short columns lose by it, and
 * so do the few columns of wide units. */
static void open_source_pages(const crossing *step) {
    enum { LONG_COLUMN = 512 };
    int64_t size = column_size(step, step->later.rows);
    if (size < LONG_COLUMN || step->width > SLICE_DEPTH)
        return;
    for (int64_t column = 0; column < step->later.columns; column++) {
        open_page((uintptr_t)step->later.sources[column]);
        open_page((uintptr_t)(step->later.sources[column] + size - 1));
    }
}

/* A store that waits for its page holds up all later ones. So if wide pieces will enter new pages in the next
 * tile, this asks for one line of each, which gains up to a tenth without huge pages. */
static void open_target_pages(const crossing *step) {
    enum { PAGE = 4096 };
    if (step->width <= SLICE_DEPTH || step->is_joined || step->ends)
        return;
    uintptr_t size = (uintptr_t)(step->written.columns * step->to_column);
    for (int64_t row = 0; row < step->written.rows; row++) {
        uintptr_t next_end = (uintptr_t)step->targets[row] + 2 * size;
        if (next_end % PAGE < size)
            open_page(next_end | (PAGE - 1));
    }
}

static size_t target_count(const staged_plan *plan) {
    return plan->is_joined ? 1 : (size_t)plan->rows;
}

static size_t source_count(const staged_plan *plan) {
    return round_up((uint64_t)plan->columns, COLUMN_BLOCK);
}

/* Narrow units are read in whole blocks. */
static size_t stage_size(const staged_plan *plan) {
    size_t columns = plan->copy->width <= SLICE_DEPTH ? source_count(plan) : (size_t)plan->columns;
    return divide_up(columns, COLUMN_GROUP) * (size_t)group_pitch(plan->rows * plan->shape.from_row);
}

/* Two stages, a carry and a target for each run, and three lists of sources. */
static size_t scratch_size(const staged_plan *plan) {
    return 2 * stage_size(plan) + target_count(plan) * (CACHE_LINE + sizeof(uint8_t *)) +
           3 * source_count(plan) * sizeof(uint8_t *);
}

static void copy_tiles(const void *job, uint64_t first_turn, uint64_t end_turn, uint8_t *scratch) {
    const staged_plan *plan = job;
    crossing_kernel *kernel = copy_kernels_for(hansa_isa_level())->cross;
    uint64_t first = first_turn * plan->turn_tiles;
    uint64_t end = min_u64(end_turn * plan->turn_tiles, plan->tiles);
    size_t stage = stage_size(plan);
    crossing step = {.width = (int64_t)plan->copy->width,
                     .from_row = plan->shape.from_row,
                     .to_column = plan->shape.to_column,
                     .is_joined = plan->is_joined,
                     .ends = true,
                     .carries = scratch + 2 * stage};
    step.targets = (uint8_t **)(step.carries + target_count(plan) * CACHE_LINE);
    const uint8_t **sources = (const uint8_t **)(step.targets + target_count(plan));
    tile_place read = {0};
    tile_place later = {0};
    for (uint64_t number = first; number < end + 2; number++) {
        tile_place written = read;
        read = later;
        step.written = step.read;
        step.read = step.later;
        step.later = (crossing_tile){.sources = sources + number % 3 * source_count(plan),
                                     .stage = scratch + number % 2 * stage};
        if (number < end)
            later = find_tile(plan, number, &step.later);
        open_source_pages(&step);
        if (step.written.rows) {
            find_targets(plan, written, read, &step);
            open_target_pages(&step);
        }
        kernel(&step);
    }
}

/* The length of parts that are about equal, whole blocks, and at most `most` or one block. */
static int64_t part_length(int64_t length, int64_t most, int64_t block) {
    int64_t blocks = parts_of(length, block);
    int64_t parts = parts_of(blocks, most > block ? most / block : 1);
    return least(parts_of(blocks, parts) * block, length);
}

/* The most that a tile takes of each row, in units, and of each column, in bytes. Pieces of rows under 256
 * bytes are slow if their distance is a power of two: 64 bytes are then stored at a sixth of the speed. Wide
 * units lose up to a fifth at half these figures, and gain nothing at twice. */
static int64_t most_columns(int64_t width) {
    if (width <= SLICE_DEPTH)
        return least(512 / width, 256);
    return (width <= CACHE_LINE ? LONGEST_PIECE / 2 : LONGEST_PIECE) / width;
}

static int64_t longest_column(int64_t width) {
    return width <= SLICE_DEPTH ? 2 << 10 : 4 << 10;
}

static void cut_into_tiles(staged_plan *plan, int64_t width) {
    const matrices *shape = &plan->shape;
    int64_t row_size = shape->columns.length * width;
    plan->is_joined = shape->to_column == width && rows_follow_each_other(shape) &&
                      row_size <= LONGEST_PIECE && row_size * slice_rows(width) <= LARGEST_SLICE;
    plan->columns = plan->is_joined ? shape->columns.length
                                    : part_length(shape->columns.length, most_columns(width),
                                                  width <= SLICE_DEPTH ? COLUMN_BLOCK : COLUMN_GROUP);
    int64_t run = least(longest_column(width), TILE_SIZE / plan->columns);
    plan->rows =
        part_length(shape->rows.length, run / shape->from_row, parts_of(CACHE_LINE, shape->from_row));
    plan->column_parts = parts_of(shape->columns.length, plan->columns);
    plan->row_parts = parts_of(shape->rows.length, plan->rows);
    plan->tiles = (uint64_t)(plan->column_parts * plan->row_parts);
    for (int number = 0; number < shape->stack.rank; number++)
        plan->tiles *= (uint64_t)shape->stack.axes[number].length;
}

/* One pass is as good if it reads only a few runs at a time, or short ones, or small matrices. */
static bool is_worth_staging(const matrices *shape, int64_t width) {
    enum { FEW_COLUMNS = 16, LEAST_MATRIX = 8 << 10 };
    int64_t row_size = shape->columns.length * width;
    bool has_many_runs = shape->columns.length > FEW_COLUMNS ||
                         (shape->columns.length >= COLUMN_GROUP && row_size >= OUTPUT_RUN);
    return has_many_runs && width <= WIDEST_UNIT && shape->rows.length * width > CACHE_LINE &&
           shape->rows.length * row_size >= LEAST_MATRIX;
}

bool hansa_copy_staged(hansa_context *context, const unit_copy *copy) {
    assert(copy->width > 0);
    assert(!hansa_space_may_revisit(&copy->space));
    enum { TURNS_PER_THREAD = 4 };
    int64_t width = (int64_t)copy->width;
    staged_plan plan = {.copy = copy};
    if (!hansa_find_matrices(&copy->space, width, &plan.shape) || !is_worth_staging(&plan.shape, width))
        return false;
    cut_into_tiles(&plan, width);
    /* A turn's first and last tiles overlap with nothing, so turns are as long as an even share allows. */
    uint64_t threads = (uint64_t)hansa_get_num_threads(context);
    plan.turn_tiles = divide_up(plan.tiles, threads > 1 ? TURNS_PER_THREAD * threads : 1);
    uint64_t turn_size = plan.turn_tiles * (uint64_t)(plan.rows * plan.columns * width);
    return hansa_parallel_run(context,
                              (parallel_loop){copy_tiles, &plan, divide_up(plan.tiles, plan.turn_tiles),
                                              turn_size, scratch_size(&plan)});
}
