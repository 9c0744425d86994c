#include "copy/tiling.h"

#include "core/bytes.h"

#include <assert.h>

void hansa_tiling_start(tiling *tiles, const index_space *space) {
    for (int number = 0; number < space->rank; number++)
        tiles->extents[number] = 1;
    tiles->volume = 1;
}

/* An axis that must be cut is cut at whole SIMD blocks. */
static int64_t extent_within(int64_t length, int64_t room) {
    enum { LARGEST_BLOCK = 64 };
    if (length <= room)
        return length;
    return room >= LARGEST_BLOCK ? room - room % LARGEST_BLOCK : 1 << bit_length((uint32_t)room / 2);
}

void hansa_tiling_grow(tiling *tiles, const index_space *space, int operand, int64_t run, int64_t most) {
    assert(tiles->volume > 0);
    uint8_t order[HANSA_MAX_RANK];
    hansa_space_order(space, operand, order);
    for (int i = 0; i < space->rank && space->axes[order[i]].steps[operand]; i++) {
        int64_t length = space->axes[order[i]].length;
        int64_t *extent = &tiles->extents[order[i]];
        int64_t others = tiles->volume / *extent;
        int64_t wanted = extent_within(length, most / others < run ? most / others : run);
        if (wanted > *extent)
            *extent = wanted;
        tiles->volume = others * *extent;
        if (*extent < length)
            return;
        run /= length;
    }
}

void hansa_tiling_finish(tiling *tiles, const index_space *space, int operand) {
    uint8_t order[HANSA_MAX_RANK];
    hansa_space_order(space, operand, order);
    tiles->count = 1;
    tiles->cut_count = 0;
    for (int i = 0; i < space->rank; i++) {
        uint64_t parts =
            divide_up((uint64_t)space->axes[order[i]].length, (uint64_t)tiles->extents[order[i]]);
        if (parts > 1) {
            tiles->count *= parts;
            tiles->parts[tiles->cut_count] = parts;
            tiles->cut_axes[tiles->cut_count++] = order[i];
        }
    }
}

void hansa_tiling_get(const tiling *tiles, const index_space *space, uint64_t number, index_space *tile) {
    hansa_space_copy(tile, space);
    for (int i = 0; i < tiles->cut_count; number /= tiles->parts[i++]) {
        axis *along = &tile->axes[tiles->cut_axes[i]];
        int64_t extent = tiles->extents[tiles->cut_axes[i]];
        int64_t first = (int64_t)(number % tiles->parts[i]) * extent;
        along->length = along->length - first < extent ? along->length - first : extent;
        for (int operand = 0; operand < MAX_OPERANDS; operand++)
            tile->starts[operand] += first * along->steps[operand];
    }
}

int64_t hansa_first_box(axis *digits, int digit_count, int64_t first, int64_t end, int64_t *starts) {
    assert(first >= 0 && first < end);
    int64_t left = end - first;
    int64_t volume = 1;
    bool is_whole = true;
    for (axis *digit = digits; digit < digits + digit_count; digit++) {
        int64_t radix = digit->length;
        int64_t value = first % radix;
        int64_t room = is_whole && left >= volume ? left / volume : 1;
        first /= radix;
        digit->length = radix - value < room ? radix - value : room;
        is_whole = is_whole && digit->length == radix;
        volume *= digit->length;
        for (int operand = 0; operand < MAX_OPERANDS; operand++)
            starts[operand] += value * digit->steps[operand];
    }
    return volume;
}
