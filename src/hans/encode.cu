/* HANS encoding on a GPU, in the order of its kernels. */
#include "hans/rows_warp.h"

DEVICE row_values load_values(const uint8_t *from, unsigned width) {
    row_values loaded = {{0}};
    UNROLLED
    for (size_t half = 0; half < width / 2; half++) {
        vec16 vector = load16(from + half * sizeof(vec16));
        UNROLLED
        for (size_t i = 0; i < 4; i++)
            loaded.words[4 * half + i] = vector.words[i];
    }
    return loaded;
}

DEVICE uint32_t top_byte(const row_values *values, unsigned number, unsigned width) {
    return byte_of(values->words[number * width / 4], ((number + 1) * width - 1) % 4);
}

DEVICE void copy_ranks(const encoding_plan *plan, uint8_t *ranks) {
    size_t at = 4 * (size_t)thread_number();
    if (at < sizeof plan->ranks)
        store4(ranks + at, load4(plan->ranks + at));
}

/* ---- Counting the top bytes ---- */

DEVICE void count_top_bytes(const hans_encoding *job, count_memory *shared, unsigned width) {
    for (unsigned byte = warp_number(); byte < 256; byte += COUNT_THREADS / WARP_LANES)
        shared->counts[byte][lane_number()] = 0;
    block_barrier();
    for (uint32_t first = block_number() * COUNT_ROWS + thread_number() / ROW_THREADS;
         first < job->counted_rows; first += block_count() * COUNT_ROWS) {
        row_values rows[COUNT_LOADS];
        UNROLLED
        for (unsigned i = 0; i < COUNT_LOADS; i++) {
            uint32_t number = min_u32(first + i * (COUNT_ROWS / COUNT_LOADS), job->counted_rows - 1);
            rows[i] = load_values(
                job->operands.values +
                    first_value(sampled_row(number, job->counted_rows, job->operands.rows)) * width,
                width);
        }
        UNROLLED
        for (unsigned i = 0; i < COUNT_LOADS; i++) {
            if (first + i * (COUNT_ROWS / COUNT_LOADS) >= job->counted_rows)
                break;
            UNROLLED
            for (unsigned number = 0; number < THREAD_VALUES; number++)
                atomic_add(&shared->counts[top_byte(&rows[i], number, width)][lane_number()], 1);
        }
    }
    block_barrier();
    for (unsigned byte = warp_number(); byte < 256; byte += COUNT_THREADS / WARP_LANES) {
        uint32_t count = warp_sum(shared->counts[byte][lane_number()]);
        if (count && !lane_number())
            atomic_add(&job->plan->counts[byte], count);
    }
}

GPU_KERNEL(hansa_hans_count_2, COUNT_THREADS, 3, hans_encoding, count_memory, count_top_bytes(job, shared, 2))
GPU_KERNEL(hansa_hans_count_4, COUNT_THREADS, 2, hans_encoding, count_memory, count_top_bytes(job, shared, 4))

/* ---- Ranking them, in one block ---- */

DEVICE void rank_top_bytes(const hans_encoding *job, rank_memory *shared) {
    unsigned byte = thread_number();
    uint8_t *stored = job->operands.pdf + 4 * (size_t)byte;
    uint32_t count = job->counted_rows ? job->plan->counts[byte] : (uint32_t)load_le(stored, 4);
    if (job->counted_rows)
        store_le(stored, count, 4);
    shared->counts[byte] = count;
    bool has_negative_count = block_any(count > INT32_MAX);
    job->plan->ranks[byte] = (uint8_t)rank_of(shared, byte);
    if (!byte)
        job->plan->has_negative_count = has_negative_count;
    if (!byte && has_negative_count)
        *job->operands.failed = FAILED_ON_PDF;
}

GPU_KERNEL(hansa_hans_rank, RANK_THREADS, 1, hans_encoding, rank_memory, rank_top_bytes(job, shared))

/* ---- Measuring each row's width ---- */

DEVICE void measure_rows(const hans_encoding *job, measure_memory *shared, unsigned width) {
    /* Every core's first rows come last, so that packing finds them in the cache. */
    unsigned cores = (unsigned)job->division.cores;
    core_share share = share_of(job->division, block_number() % cores);
    uint32_t rows = (uint32_t)share.rows;
    uint32_t first =
        (block_count() - 1 - block_number()) / cores * MEASURE_ROWS + thread_number() / ROW_THREADS;
    const uint32_t spacing = MEASURE_ROWS / MEASURE_LOADS;
    row_values values[MEASURE_LOADS];
    UNROLLED
    for (unsigned i = 0; i < MEASURE_LOADS; i++)
        values[i] =
            load_values(job->operands.values +
                            first_value(share.first_row + min_u32(first + i * spacing, rows - 1)) * width,
                        width);
    copy_ranks(job->plan, shared->ranks);
    block_barrier();

    uint32_t bits = 0x01010101; /* of each row's ranks */
    UNROLLED
    for (unsigned i = 0; i < MEASURE_LOADS; i++) {
        uint32_t any = 0;
        UNROLLED
        for (unsigned number = 0; number < THREAD_VALUES; number++)
            any |= shared->ranks[top_byte(&values[i], number, width)];
        bits |= any << 8 * i;
    }
    UNROLLED
    for (unsigned distance = 1; distance < ROW_THREADS; distance *= 2)
        bits |= warp_shuffle(bits, lane_number() ^ distance);
    uint32_t row = first + row_part() * spacing;
    if (row_part() < MEASURE_LOADS && row < rows)
        job->widths[share.first_row + row] = (uint8_t)(32 - count_leading_zeros(byte_of(bits, row_part())));
}

GPU_KERNEL(hansa_hans_measure_2, MEASURE_THREADS, 8, hans_encoding, measure_memory,
           measure_rows(job, shared, 2))
GPU_KERNEL(hansa_hans_measure_4, MEASURE_THREADS, 4, hans_encoding, measure_memory,
           measure_rows(job, shared, 4))

/* ---- Placing the tiles: a block for each core, a warp for each run of tiles, and two lines for each lane
 * ---- */

enum { PLACE_LOADS = 8 };

/* How often a line has been full, once it has taken in so many bits. */
DEVICE uint32_t times_full(uint32_t bits) {
    return (max_u32(bits, 1) - 1) / STATE_BITS;
}

DEVICE void load_widths(const uint8_t *core_widths, uint32_t tile, uint32_t end_row,
                        uint32_t widths[PLACE_LOADS][2]) {
    UNROLLED
    for (unsigned i = 0; i < 2 * PLACE_LOADS; i++) {
        uint32_t row = tile * TILE_ROWS + i * WARP_LANES + lane_number();
        widths[i / 2][i % 2] = row < end_row ? core_widths[row] : 0;
    }
}

/* Gives the bits that this lane's lines take in before the warp's run. */
DEVICE void sum_earlier_widths(const uint8_t *core_widths, uint32_t first, uint32_t end_row,
                               place_memory *shared, uint32_t bits[2]) {
    uint32_t own[2] = {0, 0};
    for (uint32_t tile = first; tile * TILE_ROWS < end_row; tile += PLACE_LOADS) {
        uint32_t widths[PLACE_LOADS][2];
        load_widths(core_widths, tile, end_row, widths);
        UNROLLED
        for (unsigned i = 0; i < 2 * PLACE_LOADS; i++)
            own[i % 2] += widths[i / 2][i % 2];
    }
    UNROLLED
    for (unsigned half = 0; half < 2; half++)
        shared->bits[warp_number()][half * WARP_LANES + lane_number()] = own[half];
    block_barrier();
    bits[0] = bits[1] = 0;
    for (unsigned warp = 0; warp < warp_number(); warp++) {
        bits[0] += shared->bits[warp][lane_number()];
        bits[1] += shared->bits[warp][WARP_LANES + lane_number()];
    }
}

DEVICE void place_tiles(const hans_encoding *job, place_memory *shared) {
    core_share share = share_of(job->division, block_number());
    const uint8_t *core_widths = job->widths + share.first_row;
    tile_place *places = job->tiles + (size_t)block_number() * job->core_tiles;
    uint32_t run = (job->core_tiles + PLACE_WARPS - 1) / PLACE_WARPS;
    uint32_t first = warp_number() * run;
    uint32_t end_row = min_u32((first + run) * TILE_ROWS, (uint32_t)share.rows);
    if (!thread_number())
        shared->coded_tiles = shared->end = 0;
    uint32_t bits[2];
    sum_earlier_widths(core_widths, first, end_row, shared, bits);

    uint32_t offset = first * WIDTHS_SIZE + LINE_SIZE * warp_sum(times_full(bits[0]) + times_full(bits[1]));
    uint32_t coded_tiles = 0;
    uint32_t end = 0;
    for (uint32_t tile = first; tile * TILE_ROWS < end_row; tile += PLACE_LOADS) {
        uint32_t widths[PLACE_LOADS][2];
        load_widths(core_widths, tile, end_row, widths);
        UNROLLED
        for (unsigned i = 0; i < PLACE_LOADS; i++) {
            uint32_t lower = warp_ballot(times_full(bits[0] + widths[i][0]) != times_full(bits[0]));
            uint32_t upper = warp_ballot(times_full(bits[1] + widths[i][1]) != times_full(bits[1]));
            bits[0] += widths[i][0];
            bits[1] += widths[i][1];
            uint32_t lines_end = offset + LINE_SIZE * (count_ones(lower) + count_ones(upper));
            /* If one tile does not fit, neither does any after it. */
            if ((tile + i) * TILE_ROWS < end_row && lines_end + TILE_RESERVE + TAIL_SIZE <= share.slot_size) {
                vec16 place = {{lower, upper, offset, 0}};
                if (!lane_number())
                    store16(&places[tile + i], place);
                coded_tiles = tile + i + 1;
                end = lines_end + WIDTHS_SIZE;
            }
            offset = lines_end + WIDTHS_SIZE;
        }
    }
    if (!lane_number()) {
        atomic_max(&shared->coded_tiles, coded_tiles);
        atomic_max(&shared->end, end);
    }
    block_barrier();
    if (!thread_number()) {
        core_place *core = &job->plan->cores[block_number()];
        core->coded_rows = min_u32(shared->coded_tiles * TILE_ROWS, (uint32_t)share.rows);
        core->stream_size = share.slot_size < TAIL_SIZE ? 0 : shared->end + TAIL_SIZE;
    }
}

GPU_KERNEL(hansa_hans_place, PLACE_THREADS, 1, hans_encoding, place_memory, place_tiles(job, shared))

/* ---- Packing ---- */

typedef struct core_totals {
    uint32_t stream_size;
    uint32_t spilled_rows;
} core_totals;

DEVICE uint32_t spilled_rows_of(const hans_encoding *job, unsigned core) {
    return (uint32_t)share_of(job->division, core).rows - job->plan->cores[core].coded_rows;
}

DEVICE core_totals sum_cores_before(const hans_encoding *job, unsigned end) {
    core_totals sums = {0, 0};
    for (unsigned core = lane_number(); core < end; core += WARP_LANES) {
        sums.stream_size += job->plan->cores[core].stream_size;
        sums.spilled_rows += spilled_rows_of(job, core);
    }
    sums.stream_size = warp_sum(sums.stream_size);
    sums.spilled_rows = warp_sum(sums.spilled_rows);
    return sums;
}

DEVICE uint32_t header_word(const hans_encoding *job, uint32_t spilled_rows, size_t at) {
    uint32_t cores = (uint32_t)job->division.cores;
    uint32_t sized_core = (uint32_t)(at - offsetof(hans_header, stream_sizes)) / 4;
    uint32_t spilling_core = (uint32_t)(at - offsetof(hans_header, spilled_values)) / 4;
    return at == offsetof(hans_header, magic)               ? HANS_MAGIC * cores
           : at == offsetof(hans_header, cores)             ? cores
           : at == offsetof(hans_header, rows)              ? job->operands.rows
           : at == offsetof(hans_header, coded_rows)        ? job->operands.rows - spilled_rows
           : at == offsetof(hans_header, spilled_rows)      ? spilled_rows
           : at == offsetof(hans_header, spill_was_written) ? job->operands.reshuff && spilled_rows
           : sized_core < cores                             ? job->plan->cores[sized_core].stream_size
           : spilling_core < cores                          ? spilled_rows_of(job, spilling_core) * ROW_VALUES
                                                            : 0;
}

/* Returns whether `var` can hold the spill. If not, no header is left to vouch for the streams. */
DEVICE bool write_header(const hans_encoding *job) {
    uint32_t spilled_rows = sum_cores_before(job, (unsigned)job->division.cores).spilled_rows;
    bool fits = (size_t)spilled_rows * ROW_VALUES <= job->operands.var_size;
    if (block_number())
        return fits;
    for (size_t at = 4 * (size_t)thread_number(); at < HANS_HEADER_SIZE; at += 4 * (size_t)LINE_THREADS)
        store_le(job->operands.fixed + at, fits ? header_word(job, spilled_rows, at) : 0, 4);
    if (!fits && !thread_number())
        *job->operands.failed = spilled_rows;
    return fits;
}

typedef struct line_packer {
    /* From the core's first row, or for `var` from its first spilled one. */
    const uint8_t *values, *widths;
    uint8_t *mantissa, *var, *stream;
    const tile_place *tiles;
    uint32_t rows, coded_rows;
    uint32_t states[4];
    uint32_t held; /* this thread's part of the line's count */
} line_packer;

/* A line's next tiles. Each of its threads holds the place and the width for one of them. */
typedef struct pack_batch {
    row_values rows[PACK_TILES];
    vec16 place;
    uint32_t width;
} pack_batch;

DEVICE void load_batch(const line_packer *line, uint32_t first_tile, pack_batch *batch, unsigned width) {
    uint32_t first_row = first_tile * TILE_ROWS + own_line();
    size_t first = first_value(first_row) * width;
    int32_t rows_left = (int32_t)(line->rows - first_row);
    /* A row that does not exist has the width 0, so any values will do. */
    UNROLLED
    for (int32_t i = 0; i < PACK_TILES; i++)
        if (i * TILE_ROWS < rows_left)
            batch->rows[i] = load_values(line->values + first + (size_t)i * TILE_VALUES * width, width);
    uint32_t tile = first_tile + row_part();
    vec16 none = {{0}};
    batch->place = tile * TILE_ROWS < line->coded_rows ? load16(&line->tiles[tile]) : none;
    uint32_t row = tile * TILE_ROWS + own_line();
    batch->width = row < line->coded_rows ? line->widths[row] : 0;
}

DEVICE void store_mantissas(uint8_t *to, const row_values *values, unsigned width) {
    const uint32_t *words = values->words;
    if (width == 2) {
        store8(to, join_words(permute_bytes(words[0], words[1], 0x6420),
                              permute_bytes(words[2], words[3], 0x6420)));
        return;
    }
    store8(to,
           join_words(permute_bytes(words[0], words[1], 0x4210), permute_bytes(words[1], words[2], 0x5421)));
    store8(to + 8,
           join_words(permute_bytes(words[2], words[3], 0x6542), permute_bytes(words[4], words[5], 0x4210)));
    store8(to + 16,
           join_words(permute_bytes(words[5], words[6], 0x5421), permute_bytes(words[6], words[7], 0x6542)));
}

DEVICE uint32_t four_top_bytes(const row_values *values, unsigned first, unsigned width) {
    const uint32_t *words = values->words + first * width / 4;
    return width == 2 ? permute_bytes(words[0], words[1], 0x7531)
                      : permute_bytes(permute_bytes(words[0], words[1], 0x0073),
                                      permute_bytes(words[2], words[3], 0x0073), 0x5410);
}

/* Takes a row's ranks into the states. Returns their low 16 bits, which leave them if the line is full. */
DEVICE vec16 push_ranks(uint32_t states[4], const row_values *values, const uint8_t *ranks, uint32_t step,
                        unsigned width) {
    uint32_t bits = step & STEP_WIDTH;
    uint32_t mask = low_mask_of_halves(bits);
    vec16 low;
    UNROLLED
    for (unsigned i = 0; i < 4; i++) {
        uint32_t pair =
            ranks[top_byte(values, 2 * i, width)] + 0x10000U * ranks[top_byte(values, 2 * i + 1, width)];
        low.words[i] = select_bits(mask, pair, states[i] << bits);
        states[i] = step & STEP_IS_FULL ? states[i] >> (STATE_BITS - bits) & mask : low.words[i];
    }
    return low;
}

/* A stream may start at any address. The row's threads store the seven aligned vectors that a line then
 * covers, and two each of the 16 bytes around them. */
DEVICE void store_line(uint8_t *to, const vec16 *line) {
    const uint8_t *from = (const uint8_t *)line;
    unsigned lead = (unsigned)(-(uintptr_t)to % sizeof(vec16));
    unsigned at = lead + row_part() * (unsigned)sizeof(vec16);
    if (at + sizeof(vec16) <= LINE_SIZE)
        store16(to + at, load16_at(line, at));
    if (!lead)
        return;
    UNROLLED
    for (unsigned i = 0; i < 2; i++) {
        unsigned edge = row_part() + i * ROW_THREADS;
        edge += edge < lead ? 0 : LINE_SIZE - (unsigned)sizeof(vec16);
        to[edge] = from[edge];
    }
}

/* From the full lines of the lower and upper half of a tile. */
DEVICE uint32_t full_lines_before(uint32_t lower, uint32_t upper, unsigned line) {
    return count_ones(line < 32 ? lower & low_mask(line) : lower) +
           count_ones(line < 32 ? 0 : upper & low_mask(line % 32));
}

/* Writes the width for this thread's tile of the batch, and notes where the line goes if it is full there. */
DEVICE uint32_t plan_step(line_packer *line, uint32_t first_tile, const pack_batch *batch,
                          uint32_t *offsets) {
    uint32_t lower = batch->place.words[0];
    uint32_t upper = batch->place.words[1];
    uint32_t offset = batch->place.words[2];
    uint32_t is_full = (own_line() < 32 ? lower : upper) >> own_line() % 32 & 1;
    uint32_t earlier = warp_ballot(is_full) >> (lane_number() - row_part()) & low_mask(row_part());
    if (is_full)
        offsets[count_ones(earlier)] = offset + LINE_SIZE * full_lines_before(lower, upper, own_line());
    uint32_t widths_offset = offset + LINE_SIZE * (count_ones(lower) + count_ones(upper));
    if ((first_tile + row_part()) * TILE_ROWS < line->coded_rows)
        store_le(line->stream + widths_offset + 2 * (size_t)own_line(), batch->width, 2);
    line->held += batch->width - STATE_BITS * is_full;
    return batch->width | STEP_IS_FULL * is_full;
}

DEVICE void pack_tiles(line_packer *line, uint32_t first_tile, const pack_batch *batch, pack_memory *shared,
                       unsigned width) {
    vec16 *full_lines = shared->full_lines[thread_number() / ROW_THREADS];
    uint32_t *offsets = shared->offsets[thread_number() / ROW_THREADS];
    uint32_t own_step = plan_step(line, first_tile, batch, offsets);
    uint32_t first_row = first_tile * TILE_ROWS + own_line();
    size_t first = first_value(first_row) * (width - 1);
    int32_t rows_left = (int32_t)(line->rows - first_row);
    unsigned full_count = 0;
    UNROLLED
    for (unsigned i = 0; i < PACK_TILES; i++) {
        uint32_t step = warp_shuffle(own_step, lane_number() - row_part() + i);
        vec16 low = push_ranks(line->states, &batch->rows[i], shared->ranks, step, width);
        if (step & STEP_IS_FULL)
            store16(&full_lines[full_count++ * ROW_THREADS + row_part()], low);
        if ((int32_t)i * TILE_ROWS < rows_left)
            store_mantissas(line->mantissa + first + (size_t)i * TILE_VALUES * (width - 1), &batch->rows[i],
                            width);
    }
    warp_barrier();
    NOT_UNROLLED
    for (size_t i = 0; i < full_count; i++)
        store_line(line->stream + offsets[i], &full_lines[i * ROW_THREADS]);
    warp_barrier();
    if ((first_tile + PACK_TILES) * TILE_ROWS <= line->coded_rows)
        return;
    UNROLLED
    for (unsigned i = 0; i < PACK_TILES; i++) {
        uint32_t row = first_row + i * TILE_ROWS;
        if (row >= line->coded_rows && row < line->rows)
            store8(line->var + first_value(row - line->coded_rows),
                   join_words(four_top_bytes(&batch->rows[i], 0, width),
                              four_top_bytes(&batch->rows[i], 4, width)));
    }
}

DEVICE void write_tail(const line_packer *line, uint8_t *tail, pack_memory *shared) {
    vec16 *staged = shared->full_lines[thread_number() / ROW_THREADS];
    vec16 states = {{line->states[0], line->states[1], line->states[2], line->states[3]}};
    store16(&staged[row_part()], states);
    warp_barrier();
    store_line(tail + (size_t)own_line() * LINE_SIZE, staged);
    uint32_t held = line->held;
    UNROLLED
    for (unsigned distance = 1; distance < ROW_THREADS; distance *= 2)
        held += warp_shuffle(held, lane_number() ^ distance);
    if (!row_part())
        store_le(tail + STATES_SIZE + 4 * (size_t)own_line(), held, 4);
}

DEVICE void pack_lines(const hans_encoding *job, pack_memory *shared, unsigned width) {
    const hans_operands *operands = &job->operands;
    if (job->plan->has_negative_count || !write_header(job))
        return;
    unsigned core = block_number() / CORE_BLOCKS;
    core_share share = share_of(job->division, core);
    core_place place = job->plan->cores[core];
    core_totals before = sum_cores_before(job, core);
    line_packer line = {
        operands->values + share.first_row * ROW_VALUES * width,
        job->widths + share.first_row,
        operands->mantissa + share.first_row * ROW_VALUES * (width - 1),
        before.spilled_rows ? operands->var + (size_t)before.spilled_rows * ROW_VALUES : operands->var,
        operands->fixed + (operands->reshuff ? HANS_HEADER_SIZE + before.stream_size : share.slot_offset),
        job->tiles + (size_t)core * job->core_tiles,
        (uint32_t)share.rows,
        place.coded_rows,
        {0, 0, 0, 0},
        0};
    copy_ranks(job->plan, shared->ranks);
    block_barrier();

    /* So few warps run that only loads made a whole batch ahead can keep the memory busy. */
    pack_batch next = {{{{0}}}, {{0}}, 0};
    load_batch(&line, 0, &next, width);
    NOT_UNROLLED
    for (uint32_t tile = 0; tile * TILE_ROWS < line.rows; tile += PACK_TILES) {
        pack_batch batch = next;
        load_batch(&line, tile + PACK_TILES, &next, width);
        pack_tiles(&line, tile, &batch, shared, width);
    }
    if (place.stream_size)
        write_tail(&line, line.stream + place.stream_size - TAIL_SIZE, shared);
}

GPU_KERNEL(hansa_hans_pack_2, LINE_THREADS, 2, hans_encoding, pack_memory, pack_lines(job, shared, 2))
GPU_KERNEL(hansa_hans_pack_4, LINE_THREADS, 2, hans_encoding, pack_memory, pack_lines(job, shared, 4))
