/* HANS decoding on a GPU.
 *
 * A tile's size follows from the widths at its end, so a stream can only be walked, from its tail. One warp
 * of each block fetches it into shared memory, and another walks it there, a batch of tiles ahead of the
 * warps that unpack the block's lines. The blocks of a core all make the same walk, and so need nothing from
 * each other. */
#include "hans/rows_warp.h"

/* In place of a batch's start. */
#define DAMAGED UINT32_MAX

typedef struct core_stream {
    core_share share;
    uint32_t coded_rows;
    uint32_t size;
    size_t offset;     /* in `fixed` */
    size_t var_offset; /* of the core's spill */
} core_stream;

/* ---- The header. These checks are decode.c's, which then says what is wrong. ---- */

DEVICE bool totals_are_sound(const hans_operands *job, const hans_header *header) {
    uint32_t unused = header->unused[0] | header->unused[1];
    for (size_t i = 0; i < COUNT_OF(header->unused_end); i++)
        unused |= header->unused_end[i];
    /* The grid has blocks for as many cores as these values allow. */
    return header->cores && header->cores <= block_count() / CORE_BLOCKS &&
           header->magic == HANS_MAGIC * header->cores && header->rows == job->rows && !unused &&
           (uint64_t)header->coded_rows + header->spilled_rows == job->rows &&
           header->spill_was_written == (job->reshuff && header->spilled_rows) &&
           (size_t)header->spilled_rows * ROW_VALUES <= job->var_size;
}

/* False if the header cannot be right about this core. */
DEVICE bool find_stream(const hans_operands *job, const hans_header *header, core_division division,
                        unsigned core, core_stream *stream) {
    size_t streams_end = HANS_HEADER_SIZE;
    stream->var_offset = 0;
    for (unsigned earlier = 0; earlier < core; earlier++) {
        streams_end += header->stream_sizes[earlier];
        stream->var_offset += header->spilled_values[earlier];
    }
    uint32_t spilled = header->spilled_values[core];
    stream->share = share_of(division, core);
    stream->coded_rows = (uint32_t)stream->share.rows - spilled / ROW_VALUES;
    stream->size = header->stream_sizes[core];
    stream->offset = job->reshuff ? streams_end : stream->share.slot_offset;
    if (core >= header->cores)
        return !stream->size && !spilled;
    return spilled % ROW_VALUES == 0 && stream->coded_rows <= stream->share.rows &&
           (!spilled || stream->coded_rows % TILE_ROWS == 0) && stream->size <= stream->share.slot_size &&
           stream->offset + stream->size <= job->fixed_size &&
           (stream->size >= TAIL_SIZE || (!stream->size && !stream->coded_rows)) &&
           (core + 1 < header->cores ||
            stream->var_offset + spilled == (size_t)header->spilled_rows * ROW_VALUES);
}

/* Copies the header and the pdf, and checks both. */
DEVICE bool read_header(const hans_operands *job, unpack_memory *shared, core_stream *stream) {
    const hans_header *header = &shared->header;
    size_t word = thread_number();
    uint32_t signs = 0;
    if (word < HANS_HEADER_SIZE / 4) {
        uint64_t counts = load_le(job->pdf + 8 * word, 8);
        store4((uint8_t *)&shared->header + 4 * word, (uint32_t)load_le(job->fixed + 4 * word, 4));
        store8(&shared->pdf.counts[2 * word], counts);
        signs = (uint32_t)(counts | counts >> 32) >> 31;
    }
    if (block_any(signs) || !totals_are_sound(job, header))
        return false;
    core_division division = divide_among(header->cores, job->rows, job->fixed_size, job->reshuff);
    if (block_any(word < HANSA_HANS_MAX_CORES && !find_stream(job, header, division, (unsigned)word, stream)))
        return false;
    return find_stream(job, header, division, block_number() / CORE_BLOCKS, stream);
}

/* ---- The ring ---- */

typedef struct stream_ring {
    const uint8_t *aligned; /* at or just before the stream, which is never the start of `fixed` */
    uint32_t skew;
    uint32_t lowest; /* of the vectors that have been asked for */
} stream_ring;

DEVICE uint32_t place_in_ring(const stream_ring *ring, uint32_t offset) {
    return (ring->skew + offset) % RING_SIZE;
}

DEVICE uint32_t vectors_up_to(const stream_ring *ring, uint32_t offset) {
    return (ring->skew + offset + (uint32_t)sizeof(vec16) - 1) / (uint32_t)sizeof(vec16);
}

/* For one warp. Starts to fill the ring with what comes before `end`. Nothing after that is needed any
 * more. */
DEVICE void refill(unpack_memory *shared, stream_ring *ring, uint32_t end) {
    uint32_t lowest = max_u32(vectors_up_to(ring, end), RING_VECTORS) - RING_VECTORS;
    const vec16 *stream = (const vec16 *)ring->aligned;
    for (uint32_t vector = lowest + lane_number(); vector < ring->lowest; vector += WARP_LANES)
        copy16_async(&shared->ring[vector % RING_VECTORS], &stream[vector]);
    uint32_t wrapping = (uint32_t)round_up(lowest, RING_VECTORS);
    if (wrapping < ring->lowest && !lane_number())
        copy16_async(&shared->ring[RING_VECTORS], &stream[wrapping]);
    group_copies();
    ring->lowest = lowest;
}

/* While the batch from `start` to `end` is unpacked. The ring holds three batches at their largest: this one,
 * the one being walked, and the next. Usually they are half as large, and then the newest copies need not
 * have arrived. */
DEVICE void fetch_ahead_of(unpack_memory *shared, stream_ring *ring, uint32_t start, uint32_t end) {
    uint32_t needed = max_u32(start, 2 * MOST_BATCH_SIZE) - 2 * MOST_BATCH_SIZE;
    bool is_ahead = ring->lowest <= needed / sizeof(vec16);
    refill(shared, ring, end);
    await_copies(is_ahead);
}

/* ---- Walking. A lane keeps two lines. Tiles are numbered downwards, and those below 0 do not exist. ---- */

typedef struct stream_walker {
    uint32_t held[2];
    uint32_t left;
    bool is_wrong; /* as far as this lane has seen */
} stream_walker;

/* Returns the step for this lane's line in the block's half of the tile. Only what the next tile's place
 * depends on is on the way from one tile to the next. */
DEVICE uint32_t walk_tile(const unpack_memory *shared, const stream_ring *ring, stream_walker *walker,
                          uint32_t rows, bool is_first) {
    const uint8_t *stored[2];
    uint32_t widths[2];
    uint32_t full[2];
    UNROLLED
    for (unsigned half = 0; half < 2; half++) {
        uint32_t offset = walker->left - WIDTHS_SIZE + 2 * (half * WARP_LANES + lane_number());
        stored[half] = (const uint8_t *)shared->ring + place_in_ring(ring, offset);
        widths[half] = stored[half][0];
    }
    UNROLLED
    for (unsigned half = 0; half < 2; half++) {
        /* A wrong width must not make a batch larger than the ring allows. */
        uint32_t width = min_u32(widths[half], 8);
        bool is_full = !is_first & (width != 0) & (walker->held[half] <= width);
        full[half] = warp_ballot(is_full);
        walker->held[half] += (is_full ? STATE_BITS : 0U) - width;
        walker->is_wrong |= (stored[half][1] != 0) | (widths[half] > 8) |
                            ((width != 0) != (half * WARP_LANES + lane_number() < rows)) |
                            (walker->held[half] > (is_first ? 0U : STATE_BITS));
    }
    uint32_t size = WIDTHS_SIZE + LINE_SIZE * (count_ones(full[0]) + count_ones(full[1]));
    walker->is_wrong |= size > walker->left;
    walker->left -= size;
    bool is_upper = block_number() % CORE_BLOCKS * BLOCK_LINES >= WARP_LANES;
    uint32_t before = count_ones(is_upper ? full[0] : 0) +
                      count_ones((is_upper ? full[1] : full[0]) & low_mask(lane_number()));
    return (walker->left + LINE_SIZE * before) | (is_upper ? widths[1] : widths[0]) |
           STEP_IS_FULL * ((is_upper ? full[1] : full[0]) >> lane_number() & 1);
}

DEVICE void walk_batch(unpack_memory *shared, const stream_ring *ring, stream_walker *walker,
                       uint32_t coded_rows, int32_t top_tile, unsigned turn) {
    unsigned line = lane_number() - block_number() % CORE_BLOCKS * BLOCK_LINES % WARP_LANES;
    /* Only a stream's ends have a first tile or a short one. */
    if (top_tile >= BATCH_TILES && (uint32_t)(top_tile + 1) * TILE_ROWS <= coded_rows) {
        vec16 steps;
        UNROLLED
        for (int32_t i = 0; i < BATCH_TILES; i++)
            steps.words[i] = walk_tile(shared, ring, walker, TILE_ROWS, false);
        if (line < BLOCK_LINES)
            store16(&shared->steps[turn][line], steps);
    } else {
        NOT_UNROLLED
        for (int32_t i = 0, tile = top_tile; i < BATCH_TILES; i++, tile--) {
            uint32_t step =
                tile < 0 ? 0
                         : walk_tile(shared, ring, walker, coded_rows - (uint32_t)tile * TILE_ROWS, !tile);
            if (line < BLOCK_LINES)
                shared->steps[turn][line].words[i] = step;
        }
    }
    bool is_damaged = warp_ballot(walker->is_wrong);
    if (!lane_number())
        shared->starts[turn] = is_damaged ? DAMAGED : walker->left;
}

/* ---- Unpacking ---- */

typedef struct line_unpacker {
    const uint8_t *mantissa; /* from the core's first row */
    uint8_t *values;
    vec16 states;
} line_unpacker;

DEVICE row_mantissas load_mantissas(const uint8_t *from, unsigned width) {
    row_mantissas loaded = {{0}};
    UNROLLED
    for (size_t i = 0; i < width - 1; i++)
        loaded.parts[i] = load8(from + 8 * i);
    return loaded;
}

/* `tops` has two top bytes in the low half of each word. */
DEVICE void store_values(uint8_t *to, const row_mantissas *mantissas, const uint32_t tops[4],
                         unsigned width) {
    uint32_t low[6];
    UNROLLED
    for (unsigned i = 0; i < 6; i++)
        low[i] = (uint32_t)(mantissas->parts[i / 2] >> i % 2 * 32);
    if (width == 2) {
        vec16 values = {{permute_bytes(low[0], tops[0], 0x5140), permute_bytes(low[0], tops[1], 0x5342),
                         permute_bytes(low[1], tops[2], 0x5140), permute_bytes(low[1], tops[3], 0x5342)}};
        store16(to, values);
        return;
    }
    UNROLLED
    for (size_t half = 0; half < 2; half++) {
        const uint32_t *from = low + 3 * half;
        vec16 values = {{permute_bytes(from[0], tops[2 * half], 0x4210),
                         permute_bytes(shift_pair_right(from[0], from[1], 24), tops[2 * half], 0x5210),
                         permute_bytes(shift_pair_right(from[1], from[2], 16), tops[2 * half + 1], 0x4210),
                         permute_bytes(from[2], tops[2 * half + 1], 0x5321)}};
        store16(to + half * sizeof(vec16), values);
    }
}

/* Takes a row's ranks out of the states, and gives their top bytes. A step of 0 changes nothing. */
DEVICE void pop_ranks(const unpack_memory *shared, const stream_ring *ring, vec16 *states, uint32_t step,
                      uint32_t tops[4]) {
    uint32_t bits = step & STEP_WIDTH;
    uint32_t rank_mask = low_mask(bits);
    uint32_t kept_mask = low_mask_of_halves(STATE_BITS - bits);
    uint32_t raise = step & STEP_IS_FULL ? 1U << (STATE_BITS - bits) : 0;
    vec16 low = *states;
    uint32_t offset = (step & ~(uint32_t)STEP_FLAGS) + row_part() * (uint32_t)sizeof(vec16);
    if (step & STEP_IS_FULL)
        low = load16_at(shared->ring, place_in_ring(ring, offset));
    UNROLLED
    for (unsigned i = 0; i < 4; i++) {
        tops[i] = shared->top_bytes[low.words[i] & rank_mask] +
                  0x100U * shared->top_bytes[low.words[i] >> 16 & rank_mask];
        states->words[i] = select_bits(kept_mask, low.words[i] >> bits, states->words[i] * raise);
    }
}

/* This thread's, from the core's first. It wraps for a tile that does not exist. */
DEVICE size_t first_value_in(int32_t tile) {
    return (size_t)tile * TILE_VALUES + first_value(own_line());
}

DEVICE void unpack_batch(const unpack_memory *shared, const stream_ring *ring, line_unpacker *line,
                         int32_t top_tile, unsigned turn, const row_mantissas *mantissas, unsigned width) {
    vec16 steps = load16(&shared->steps[turn][thread_number() / ROW_THREADS]);
    uint32_t tops[BATCH_TILES][4];
    size_t top = first_value_in(top_tile) * width;
    UNROLLED
    for (int32_t i = 0; i < BATCH_TILES; i++)
        pop_ranks(shared, ring, &line->states, steps.words[i], tops[i]);
    UNROLLED
    for (int32_t i = 0; i < BATCH_TILES; i++)
        if (steps.words[i] & STEP_WIDTH)
            store_values(line->values + (top - (size_t)i * TILE_VALUES * width), &mantissas[i], tops[i],
                         width);
}

/* So few warps run that the mantissas must be loaded two batches ahead to keep the memory busy. */
enum { ROUND_TILES = 2 * BATCH_TILES };

typedef struct round_mantissas {
    row_mantissas rows[ROUND_TILES];
} round_mantissas;

DEVICE void load_round(const line_unpacker *line, uint32_t coded_rows, int32_t top_tile,
                       round_mantissas *round, unsigned width) {
    size_t top = first_value_in(top_tile) * (width - 1);
    UNROLLED
    for (int32_t i = 0; i < ROUND_TILES; i++)
        if (top_tile >= i && (i || (uint32_t)top_tile * TILE_ROWS + own_line() < coded_rows))
            round->rows[i] =
                load_mantissas(line->mantissa + (top - (size_t)i * TILE_VALUES * (width - 1)), width);
}

DEVICE void read_tail(const stream_ring *ring, const core_stream *stream, line_unpacker *line,
                      stream_walker *walker) {
    walker->left = stream->size - TAIL_SIZE;
    const uint8_t *tail = ring->aligned + (walker->left & ~3U);
    uint32_t skew = ring->skew + walker->left % 4;
    const uint8_t *counts = tail + skew + STATES_SIZE;
    if (thread_number() < LINE_THREADS)
        line->states = load16_at(tail, skew + own_line() * LINE_SIZE + row_part() * (uint32_t)sizeof(vec16));
    UNROLLED
    for (size_t half = 0; half < 2; half++)
        walker->held[half] =
            (uint32_t)load_le(counts + (half * WARP_LANES + lane_number()) * sizeof(uint32_t), 4);
    walker->is_wrong = max_u32(walker->held[0], walker->held[1]) > (stream->coded_rows ? STATE_BITS : 0U) ||
                       walker->left % LINE_SIZE;
}

/* False if the stream is damaged. */
DEVICE bool unpack_stream(const hans_operands *job, unpack_memory *shared, const core_stream *stream,
                          line_unpacker *line, unsigned width) {
    unsigned warp = warp_uniform(warp_number());
    uint32_t coded_rows = warp_uniform(stream->coded_rows);
    const uint8_t *start = job->fixed + stream->offset;
    uint32_t end = stream->size - TAIL_SIZE;
    uint32_t skew = (uint32_t)((uintptr_t)start % sizeof(vec16));
    stream_ring ring = {start - skew, skew, 0};
    ring.lowest = vectors_up_to(&ring, end);
    int32_t top_tile = (int32_t)divide_up(coded_rows, TILE_ROWS) - 1;
    round_mantissas next = {{{{0}}}};
    stream_walker walker;
    read_tail(&ring, stream, line, &walker);
    if (warp == FETCHING_WARP) {
        refill(shared, &ring, end);
        await_copies(false);
    } else if (warp != WALKING_WARP) {
        load_round(line, coded_rows, top_tile, &next, width);
        for (uint32_t byte = thread_number(); byte < 256; byte += LINE_THREADS)
            shared->top_bytes[rank_of(&shared->pdf, byte)] = (uint8_t)byte;
    }
    block_barrier();
    if (warp == WALKING_WARP)
        walk_batch(shared, &ring, &walker, coded_rows, top_tile, 0);
    block_barrier();

    uint32_t batch_start = warp_uniform(shared->starts[0]);
    while (top_tile >= 0 && batch_start != DAMAGED) {
        round_mantissas round = next;
        if (warp < WALKING_WARP)
            load_round(line, coded_rows, top_tile - ROUND_TILES, &next, width);
        UNROLLED
        for (unsigned turn = 0; turn < 2; turn++, top_tile -= BATCH_TILES) {
            if (warp == FETCHING_WARP)
                fetch_ahead_of(shared, &ring, batch_start, end);
            else if (warp == WALKING_WARP)
                walk_batch(shared, &ring, &walker, coded_rows, top_tile - BATCH_TILES, 1 - turn);
            else
                unpack_batch(shared, &ring, line, top_tile, turn, &round.rows[(size_t)turn * BATCH_TILES],
                             width);
            block_barrier();
            end = batch_start;
            batch_start = warp_uniform(shared->starts[1 - turn]);
            if (batch_start == DAMAGED)
                break;
        }
    }
    await_copies(false);
    return !batch_start;
}

DEVICE void join_spill(const uint8_t *var, const core_stream *stream, const line_unpacker *line,
                       unsigned width) {
    uint32_t rows = (uint32_t)stream->share.rows;
    for (uint32_t first = stream->coded_rows + own_line(); first < rows; first += ROUND_TILES * TILE_ROWS) {
        round_mantissas round;
        uint64_t spilled[ROUND_TILES];
        UNROLLED
        for (unsigned i = 0; i < ROUND_TILES; i++) {
            uint32_t row = min_u32(first + i * TILE_ROWS, rows - 1);
            round.rows[i] = load_mantissas(line->mantissa + first_value(row) * (width - 1), width);
            spilled[i] = load8(var + stream->var_offset + first_value(row - stream->coded_rows));
        }
        UNROLLED
        for (unsigned i = 0; i < ROUND_TILES; i++) {
            uint32_t tops[4] = {(uint32_t)spilled[i], (uint32_t)(spilled[i] >> 16),
                                (uint32_t)(spilled[i] >> 32), (uint32_t)(spilled[i] >> 48)};
            if (first + i * TILE_ROWS < rows)
                store_values(line->values + first_value(first + i * TILE_ROWS) * width, &round.rows[i], tops,
                             width);
        }
    }
}

DEVICE void unpack_lines(const hans_operands *job, unpack_memory *shared, unsigned width) {
    unsigned core = block_number() / CORE_BLOCKS;
    core_stream stream = {{0, 0, 0, 0}, 0, 0, 0, 0};
    bool is_sound = warp_uniform(read_header(job, shared, &stream));
    if (is_sound && core < warp_uniform(shared->header.cores)) {
        size_t first = stream.share.first_row * ROW_VALUES;
        line_unpacker line = {job->mantissa + first * (width - 1), job->values + first * width, {{0}}};
        is_sound = !warp_uniform(stream.size) || unpack_stream(job, shared, &stream, &line, width);
        if (is_sound && thread_number() < LINE_THREADS)
            join_spill(job->var, &stream, &line, width);
    }
    if (!is_sound && !thread_number())
        *job->failed = core + 1;
}

GPU_KERNEL(hansa_hans_unpack_2, UNPACK_THREADS, 2, hans_operands, unpack_memory, unpack_lines(job, shared, 2))
GPU_KERNEL(hansa_hans_unpack_4, UNPACK_THREADS, 2, hans_operands, unpack_memory, unpack_lines(job, shared, 4))
