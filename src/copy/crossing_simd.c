/* Three jobs take turns of about TURN_SIZE bytes: reading the next tile, making a slice of this one into
 * rows, and storing the rows of the slice before. Memory is thus busy while the core shuffles, and a slice is
 * read only once its stores have reached the cache. */
#include "copy/crossing_reader.h"
#include "copy/crossing_writer.h"

#include <assert.h>

enum { TURN_SIZE = COLUMN_BLOCK * SLICE_DEPTH };

/* Transposes a square in each lane. transpose_simd.c says why these zips do that. */
ALWAYS_INLINE void transpose_squares(reg *square, int64_t side, size_t width) {
    UNROLLED
    for (int64_t round = 1; round < side; round *= 2) {
        reg zipped[SLICE_DEPTH];
        UNROLLED
        for (int64_t i = 0; i < side / 2; i++)
            reg_zip(square[i], square[i + side / 2], width, &zipped[2 * i], &zipped[2 * i + 1]);
        UNROLLED
        for (int64_t i = 0; i < side; i++)
            square[i] = zipped[i];
    }
}

/* Makes rows of up to a block of columns. It writes whole vectors, and so may pass the end of a row into the
 * next. That is why columns go from the last to the first, here and in the caller. */
ALWAYS_INLINE void shuffle_block(uint8_t *to, int64_t to_pitch, const uint8_t *from, int64_t from_pitch,
                                 int64_t columns, size_t width) {
    int64_t side = SLICE_DEPTH / (int64_t)width;
    UNROLLED
    for (int64_t column = COLUMN_BLOCK - REG_LANES * side; column >= 0; column -= REG_LANES * side) {
        if (column >= columns)
            continue;
        reg square[SLICE_DEPTH];
        UNROLLED
        for (int64_t i = 0; i < side; i++) {
            int64_t vector = column / REG_LANES + i;
            const uint8_t *line = from + vector / LINE_REGS * from_pitch;
            /* Worth a tenth where the stage has spilt into the third-level cache. */
            if (vector % LINE_REGS == 0)
                fetch_ahead(line, CACHE_LINE);
            square[i] = reg_load(line + vector % LINE_REGS * REG_BYTES);
        }
        transpose_squares(square, side, width);
        UNROLLED
        for (int64_t i = 0; i < side; i++)
            reg_store(to + i * to_pitch + column * (int64_t)width, square[i]);
    }
}

/* A short unit moves as one piece that may be too long, since the next one overwrites the excess. */
ALWAYS_INLINE void gather_in_pieces(uint8_t *to, const uint8_t *from, int64_t pitch, int64_t columns,
                                    size_t width, size_t piece) {
    enum { BATCH = 4 };
    for (; width <= piece && columns > BATCH; columns -= BATCH) {
        UNROLLED
        for (int i = 0; i < BATCH; i++, to += width, from += pitch)
            memcpy(to, from, piece);
    }
    for (; columns; columns--, to += width, from += pitch)
        move_unit(to, from, width, piece > 1 ? piece / 2 : 1, 0);
}

static __attribute__((noinline)) void gather_row(uint8_t *to, const uint8_t *from, int64_t pitch,
                                                 int64_t columns, size_t width) {
    if (width > 32)
        gather_in_pieces(to, from, pitch, columns, width, 64);
    else if (width > 16)
        gather_in_pieces(to, from, pitch, columns, width, 32);
    else if (width > 8)
        gather_in_pieces(to, from, pitch, columns, width, 16);
    else if (width > 4)
        gather_in_pieces(to, from, pitch, columns, width, 8);
    else if (width > 2)
        gather_in_pieces(to, from, pitch, columns, width, 4);
    else if (width > 1)
        gather_in_pieces(to, from, pitch, columns, 2, 2);
    else
        gather_in_pieces(to, from, pitch, columns, 1, 1);
}

/* Makes a slice's rows for up to a block of columns. It is not inlined, because the caller's loop has no
 * registers to spare. */
static __attribute__((noinline)) void shuffle_rows(uint8_t *to, int64_t to_pitch, const uint8_t *from,
                                                   int64_t from_pitch, int64_t columns, int64_t width) {
    if (width == SLICE_DEPTH)
        shuffle_block(to, to_pitch, from, from_pitch, columns, SLICE_DEPTH);
    else
        WITH_CONSTANT_WIDTH(width, shuffle_block, to, to_pitch, from, from_pitch, columns);
}

ALWAYS_INLINE void cross(const crossing *step, uint8_t *slice, uint8_t *other_slice, stage_form form) {
    const bool is_shuffled = form == STAGE_SLICES;
    const int64_t width = step->width;
    const int64_t rows = step->written.rows;
    const int64_t columns = step->written.columns;
    const int64_t depth = slice_rows(width);
    const int64_t block = is_shuffled || width <= SLICE_DEPTH ? COLUMN_BLOCK : TURN_SIZE / width;
    const int64_t blocks = parts_of(columns, block);
    const int64_t turns = blocks * parts_of(rows, depth);
    const int64_t pitch = is_shuffled ? group_pitch(rows * width) : column_pitch(column_size(step, rows));
    reader in;
    const int64_t reads = start_reading(&in, step, form);
    int64_t reads_due = 0;
    writer out = start_writing(step, TURN_SIZE, blocks);

    const uint8_t *stage = step->written.stage;
    for (int64_t row = 0; row < rows; stage += is_shuffled ? CACHE_LINE : depth * step->from_row) {
        int64_t count = least(rows - row, depth);
        for (int64_t column = (blocks - 1) * block, end = columns; end; end = column, column -= block) {
            for (reads_due += reads; reads_due >= turns; reads_due -= turns)
                read_turn(&in, step, form);
            uint8_t *to = slice + column * width;
            if (is_shuffled)
                shuffle_rows(to, out.pitch, stage + column / COLUMN_GROUP * pitch, pitch, end - column,
                             width);
            for (int64_t i = 0; form == STAGE_COLUMNS && i < count; i++)
                gather_row(to + i * out.pitch, stage + column * pitch + i * step->from_row, pitch,
                           end - column, (size_t)width);
            for (int64_t i = column; form == STAGE_NONE && i < end; i++)
                move_unit(slice + i * width, step->written.sources[i] + row * step->from_row, (size_t)width,
                          VEC_BYTES, 0);
            if (out.at < out.end)
                write_turn(&out, step, column == 0);
        }
        row += count;
        /* A short last slice that was shuffled begins with rows that came before. */
        out.from = slice + (is_shuffled ? depth - count : 0) * out.pitch;
        out.end = step->is_joined ? row * out.row_size : row;
        uint8_t *full = slice;
        slice = other_slice;
        other_slice = full;
    }
    if (rows)
        write_turn(&out, step, true);
    while (in.group < in.groups)
        read_turn(&in, step, form);
}

void ISA_NAME(hansa_copy_cross)(const crossing *step) {
    assert(step->width > 0 && step->width <= WIDEST_UNIT && step->from_row >= step->width);
    assert(step->written.columns * step->width * slice_rows(step->width) <= LARGEST_SLICE);
    /* The writer reads a line on both sides of a slice, and padding adds up to a line to each row. */
    _Alignas(CACHE_LINE) uint8_t slices[2][LARGEST_SLICE + (SLICE_DEPTH + 2) * CACHE_LINE];
    if (step->from_row == step->width && SLICE_DEPTH % step->width == 0)
        cross(step, slices[0] + CACHE_LINE, slices[1] + CACHE_LINE, STAGE_SLICES);
    else if (step->width >= CACHE_LINE)
        cross(step, slices[0] + CACHE_LINE, slices[1] + CACHE_LINE, STAGE_NONE);
    else
        cross(step, slices[0] + CACHE_LINE, slices[1] + CACHE_LINE, STAGE_COLUMNS);
}
