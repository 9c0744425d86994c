/* Decoding a chunk's planes with one block of a GPU. A stored or constant chunk is taken as planes too. */
#ifndef HANSA_CODEC_PLANES_WARP_H
#define HANSA_CODEC_PLANES_WARP_H

#include "codec/scales_warp.h"
#include "hash/hash_warp.h"

/* ---- Reading the description, on one thread. False means damage, or something that is left to the CPU.
 * ---- */

typedef struct plane_parser {
    cursor body, tail;
    uint32_t count;
    uint8_t *scratch;
    uint32_t scratch_left;
} plane_parser;

DEVICE bool parse_cascade(plane_parser *parser, unsigned contexts, gpu_plane *plane) {
    cascade *code = &plane->code;
    code->contexts = contexts;
    for (unsigned context = 0; context < contexts; context++) {
        plane->lists[context] = parser->tail.next;
        cursor_take(&parser->tail, cursor_number(&parser->tail, 1) + 1);
    }
    if (!read_tiers(&parser->tail, parser->count, code) ||
        room_for_tier(code, 1) + room_for_tier(code, 2) > parser->scratch_left)
        return false;
    plane->size = (uint32_t)cascade_size(code);
    const uint8_t *digits = cursor_take(&parser->body, plane->size);
    if (code->tier_count)
        plane->first_tier = read_tier(code, 0, digits, parser->scratch);
    plane->scratch = parser->scratch;
    parser->scratch += room_for_tier(code, 1);
    parser->scratch_left -= room_for_tier(code, 1);
    return true;
}

DEVICE bool parse_planes(plane_parser *parser, uint32_t size, gpu_planes *planes) {
    uint32_t width = planes->width = (uint32_t)cursor_number(&parser->tail, 1);
    planes->rotation = (uint32_t)cursor_number(&parser->tail, 1);
    if ((width != 1 && width != 2 && width != 4) || size % width || planes->rotation > (width == 1 ? 0U : 7U))
        return false;
    parser->count = size / width;
    for (uint32_t i = 0, seen = 0; i < width; i++) {
        uint32_t tag = (uint32_t)cursor_number(&parser->tail, 1);
        uint32_t index = tag >> 4;
        if (index >= width || seen >> index & 1)
            return false;
        seen |= 1U << index;
        planes->order[i] = (uint8_t)index;
        gpu_plane *plane = &planes->planes[index];
        plane->mode = tag & 15;
        bool has_context = plane->mode == PLANE_CASCADE_WITH_CONTEXT && index > 0;
        if (plane->mode == PLANE_RAW)
            plane->first_tier.digits = cursor_take(&parser->body, parser->count);
        else if (plane->mode == PLANE_CONSTANT)
            plane->constant = (uint8_t)cursor_number(&parser->tail, 1);
        else if ((plane->mode != PLANE_CASCADE && !has_context) ||
                 !parse_cascade(parser, 1U + has_context, plane))
            return false;
    }
    return cursor_is_spent(&parser->body) && cursor_is_spent(&parser->tail);
}

DEVICE bool parse_scales(plane_parser *parser, uint32_t count, gpu_scales *scales) {
    const uint8_t *tail = parser->tail.next;
    if (!read_stored_scales(&parser->tail, count, &scales->stored))
        return false;
    uint32_t room = place_scales(scales, tail, parser->body.next + parser->body.left, count, parser->scratch);
    if (room > parser->scratch_left)
        return false;
    parser->scratch += room;
    parser->scratch_left -= room;
    return true;
}

DEVICE bool parse_chunk(plane_parser *parser, unsigned codec, uint32_t size, gpu_planes *planes) {
    bool is_scaled = planes->is_scaled = codec == CODEC_SCALED;
    if (is_scaled && !parse_scales(parser, size / 2, &planes->scales))
        return false;
    if (is_scaled || codec == CODEC_PLANES)
        return parse_planes(parser, size, planes) && (!is_scaled || planes->width == 2);
    uint32_t width = planes->width = codec == CODEC_STORED ? 1 : (uint32_t)parser->body.left;
    planes->rotation = 0;
    if (parser->tail.left || (width != 1 && width != 2 && width != 4) || size % width)
        return false;
    for (uint32_t i = 0; i < width; i++) {
        planes->order[i] = (uint8_t)i;
        planes->planes[i].mode = codec == CODEC_STORED ? PLANE_RAW : PLANE_CONSTANT;
        planes->planes[i].constant = parser->body.next[i];
    }
    planes->planes[0].first_tier.digits = parser->body.next;
    return codec == CODEC_CONSTANT || (codec == CODEC_STORED && parser->body.left == size);
}

/* ---- The rest is for the whole block. ---- */

DEVICE bool has_cascade(const gpu_plane *plane) {
    return plane->mode >= PLANE_CASCADE;
}

/* A warp for each plane. A barrier must follow. */
DEVICE void complete_rankings(gpu_planes *planes, tier_walk *walk) {
    if (warp_number() >= planes->width || !has_cascade(&planes->planes[warp_number()]))
        return;
    gpu_plane *plane = &planes->planes[warp_number()];
    for (unsigned context = 0; context < plane->code.contexts; context++)
        walk->is_damaged |= !complete_ranking(plane->lists[context] + 1, plane->lists[context][0] + 1U,
                                              plane->used_symbols, plane->code.symbols[context]);
}

/* For a plane with so many bits for each element. */
DEVICE void prefetch_next_step(const uint8_t *start, uint32_t first, uint32_t count, unsigned bits) {
    uint32_t at = (first + STEP_ELEMENTS) / 8 * bits + thread_number() * LINE_BYTES;
    if (at < min_u32(first + 2 * STEP_ELEMENTS, count) / 8 * bits)
        prefetch(start + at);
}

/* `bytes` comes with the plane below. Lane p keeps plane p's count of values taken. */
DEVICE void decode_plane(const gpu_planes *planes, unsigned number, uint32_t first, uint32_t count,
                         uint32_t *taken_by_lane, tier_walk *walk, vec16 bytes[THREAD_VECTORS]) {
    const gpu_plane *plane = &planes->planes[number];
    if (plane->mode == PLANE_CONSTANT) {
        UNROLLED
        for (unsigned i = 0; i < 4 * THREAD_VECTORS; i++)
            bytes[i / 4].words[i % 4] = plane->constant * EACH_BYTE;
        return;
    }
    if (plane->mode == PLANE_RAW) {
        const uint8_t *raw = plane->first_tier.digits;
        assume_device_memory(raw);
        prefetch_next_step(raw, first, count, 8);
        unsigned skew = (unsigned)((uintptr_t)raw % 4);
        UNROLLED
        for (unsigned vector = 0; vector < THREAD_VECTORS; vector++)
            if (vector_start(first, vector) < count)
                bytes[vector] = load16_from_bit(raw - skew + vector_start(first, vector), 8 * skew);
        return;
    }
    vec16 ranks[THREAD_VECTORS] = {{{0}}};
    if (plane->code.tier_count) {
        tier_reader reader = plane->first_tier;
        prefetch_next_step(reader.digits, first, count, reader.step.bits);
        uint32_t taken = warp_shuffle(*taken_by_lane, number);
        decode_step(&reader, first, &taken, walk, ranks);
        *taken_by_lane = lane_number() == number ? taken : *taken_by_lane;
    }
    uint32_t context_mask = plane->mode == PLANE_CASCADE_WITH_CONTEXT ? EACH_BYTE : 0;
    UNROLLED
    for (unsigned i = 0; i < 4 * THREAD_VECTORS; i++) {
        uint32_t *word = &bytes[i / 4].words[i % 4];
        *word = symbols_of(&plane->code, ranks[i / 4].words[i % 4], *word >> 7 & context_mask);
    }
}

/* Two 16-bit numbers from two bytes each of two planes, which the selector picks, rotated right. */
DEVICE uint32_t join_pair(uint32_t low, uint32_t high, uint32_t selector, unsigned rotation) {
    uint32_t pair = permute_bytes(low, high, selector);
    return select_bits(low_mask_of_halves(16 - rotation), pair >> rotation, pair << (16 - rotation));
}

/* The vector at byte `at` of a warp's elements. */
DEVICE vec16 join_planes(const uint8_t *stage, uint32_t at, unsigned width, unsigned rotation) {
    const uint8_t *from = stage + at / width;
    if (width == 1)
        return load16(from);
    vec16 joined;
    if (width == 2) {
        uint64_t low = load8(from);
        uint64_t high = load8(from + WARP_ELEMENTS);
        UNROLLED
        for (unsigned i = 0; i < 4; i++)
            joined.words[i] = join_pair((uint32_t)(low >> i / 2 * 32), (uint32_t)(high >> i / 2 * 32),
                                        i % 2 ? 0x7362 : 0x5140, rotation);
        return joined;
    }
    UNROLLED
    for (size_t half = 0; half < 2; half++) {
        uint32_t selector = half ? 0x7362 : 0x5140;
        uint32_t low = permute_bytes(load4(from), load4(from + WARP_ELEMENTS), selector);
        uint32_t high = join_pair(load4(from + 2 * (size_t)WARP_ELEMENTS),
                                  load4(from + 3 * (size_t)WARP_ELEMENTS), selector, rotation);
        joined.words[2 * half] = permute_bytes(low, high, 0x5410);
        joined.words[2 * half + 1] = permute_bytes(low, high, 0x7632);
    }
    return joined;
}

typedef struct chunk_output {
    uint8_t *bytes; /* aligned to a vector */
    uint32_t size;
    uint64_t *block_sums;
    const hash_secret *secret;
} chunk_output;

DEVICE void store_within(const chunk_output *out, uint32_t at, vec16 vector) {
    if (at + sizeof(vec16) <= out->size) {
        store16(out->bytes + at, vector);
        return;
    }
    NOT_UNROLLED
    for (; at < out->size; at++, vector = shift_in_byte(vector, 0))
        out->bytes[at] = (uint8_t)vector.words[0];
}

/* Joins, stores and hashes a warp's elements. `width` is a constant, and `scales` may be NULL. */
DEVICE void emit_elements(const chunk_output *out, const uint8_t *stage, uint32_t first, unsigned rotation,
                          unsigned width, const gpu_scales *scales) {
    block_keys keys = keys_for_blocks(out->secret);
    UNROLLED
    for (uint32_t block = 0; block < width; block++) {
        uint32_t start = first * width + block * HASH_BLOCK_SIZE;
        if (start >= out->size)
            return;
        vec16 vectors[2];
        UNROLLED
        for (unsigned half = 0; half < 2; half++) {
            vectors[half] =
                join_planes(stage, block * HASH_BLOCK_SIZE + place_in_block(half), width, rotation);
            if (scales)
                vectors[half] = add_offsets(scales, (start + place_in_block(half)) / 2, vectors[half]);
            store_within(out, start + place_in_block(half), vectors[half]);
        }
        sum_block(&keys, vectors, out->size - start,
                  out->block_sums + (size_t)(start / HASH_BLOCK_SIZE) * ACCUMULATORS);
    }
}

DEVICE void decode_planes(const gpu_planes *planes, plane_stages *stages, const chunk_output *out,
                          tier_walk *walk) {
    assume_device_memory(out->bytes);
    uint32_t width = planes->width;
    uint32_t count = out->size / width;
    if (planes->is_scaled)
        decode_scales(&planes->scales, walk);
    /* In the stored order, since each may use the scratch space of those after it. */
    for (uint32_t i = 0; i < width; i++) {
        const gpu_plane *plane = &planes->planes[planes->order[i]];
        if (has_cascade(plane) && plane->code.tier_count > 1)
            decode_tiers(&plane->code, 1, plane->first_tier.digits, plane->size, plane->scratch, walk);
    }
    uint32_t taken = 0;
    const uint8_t *stage = (const uint8_t *)stages->by_warp[warp_number()];
    for (uint32_t first = 0; first < count; first += STEP_ELEMENTS) {
        vec16 bytes[THREAD_VECTORS] = {{{0}}};
        for (uint32_t number = 0; number < width; number++) {
            decode_plane(planes, number, first, count, &taken, walk, bytes);
            UNROLLED
            for (unsigned vector = 0; vector < THREAD_VECTORS; vector++)
                store16(&stages->by_warp[warp_number()][number][vector * WARP_LANES + lane_number()],
                        bytes[vector]);
        }
        warp_barrier();
        uint32_t own_first = first + warp_number() * WARP_ELEMENTS;
        if (width == 2)
            emit_elements(out, stage, own_first, planes->rotation, 2,
                          planes->is_scaled ? &planes->scales : NULL);
        else if (width == 4)
            emit_elements(out, stage, own_first, planes->rotation, 4, NULL);
        else
            emit_elements(out, stage, own_first, 0, 1, NULL);
        warp_barrier();
    }
    const gpu_plane *own = &planes->planes[min_u32(lane_number(), width - 1)];
    if (lane_number() < width && has_cascade(own) && own->code.tier_count)
        walk->is_damaged |= taken != own->first_tier.rest_count;
}

#endif
