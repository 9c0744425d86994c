/* The offsets of a scaled chunk, with one block of a GPU. Their ranks are decoded to scratch space first. */
#ifndef HANSA_CODEC_SCALES_WARP_H
#define HANSA_CODEC_SCALES_WARP_H

#include "codec/cascade_warp.h"

/* The first columns' ranks are repeated after the last, so that no vector has to wrap. */
DEVICE uint32_t room_for_scales(const cascade *code) {
    return code->tier_count ? room_for_tier(code, 1) + room_for_tier(code, 0) + STRETCH : 0;
}

/* On one thread. Their digits are read where the tail is stored, since its copy will not last. Returns how
 * much scratch space they need. */
DEVICE uint32_t place_scales(gpu_scales *scales, const uint8_t *copied_tail, const uint8_t *stored_tail,
                             uint32_t count, uint8_t *scratch) {
    stored_scales *stored = &scales->stored;
    uint32_t size = 0;
    for (unsigned axis = 0; axis < 2; axis++) {
        scale_list *list = axis ? &stored->columns : &stored->rows;
        list->digits = stored_tail + (list->digits - copied_tail);
        scales->scratch[axis] = scratch + size;
        scales->ranks[axis] = list->code.tier_count ? scratch + size + room_for_tier(&list->code, 1) : NULL;
        size += room_for_scales(&list->code);
    }
    scales->last_row = (uint32_t)scaled_row_count(stored->row_length, stored->first_column, count) - 1;
    return size;
}

/* For the whole block. */
DEVICE void decode_scales(const gpu_scales *scales, tier_walk *walk) {
    const stored_scales *stored = &scales->stored;
    NOT_UNROLLED
    for (unsigned axis = 0; axis < 2; axis++) {
        const scale_list *list = axis ? &stored->columns : &stored->rows;
        if (list->code.tier_count)
            decode_tiers(&list->code, 0, list->digits, (uint32_t)cascade_size(&list->code),
                         scales->scratch[axis], walk);
    }
    uint8_t *columns = scales->scratch[1] + room_for_tier(&stored->columns.code, 1);
    if (scales->ranks[1] && thread_number() < STRETCH)
        columns[stored->row_length + thread_number()] = columns[thread_number()];
    block_barrier();
}

/* Modulo 2^16. */
DEVICE uint32_t add_each_half(uint32_t a, uint32_t b) {
    const uint32_t low = 0x7FFF7FFF;
    return ((a & low) + (b & low)) ^ ((a ^ b) & ~low);
}

/* For the eight elements from number `first` on. They may lie past the chunk's end. */
DEVICE vec16 add_offsets(const gpu_scales *scales, uint32_t first, vec16 elements) {
    const stored_scales *stored = &scales->stored;
    uint32_t stretch = stored->first_column + first - first % STRETCH;
    uint32_t row = stretch / stored->row_length;
    uint32_t column = stretch - row * stored->row_length + first % STRETCH;
    uint8_t row_rank = scales->ranks[0] ? scales->ranks[0][min_u32(row, scales->last_row)] : 0;
    uint32_t shared =
        (uint16_t)(stored->origin + offset_of_rank(row_rank, (uint16_t)stored->rows.step)) * 0x10001U;
    uint64_t ranks = scales->ranks[1] ? load8_unaligned(scales->ranks[1] + column) : 0;
    uint16_t step = (uint16_t)stored->columns.step;
    UNROLLED
    for (unsigned i = 0; i < 4; i++, ranks >>= 16) {
        uint32_t own = offset_of_rank((uint8_t)ranks, step) |
                       (uint32_t)offset_of_rank((uint8_t)(ranks >> 8), step) << 16;
        elements.words[i] = add_each_half(elements.words[i], add_each_half(shared, own));
    }
    return elements;
}

#endif
