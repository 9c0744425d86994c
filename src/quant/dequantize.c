#include "quant/quant.h"

#include "copy/strided.h"
#include "core/bytes.h"
#include "core/error.h"

#include <assert.h>

/* Widened, multiplied and narrowed while it is in the first-level cache. */
enum { PIECE = 2048, HIFLOAT4_GROUP = 4 };

typedef struct dequantize_job {
    const quant_scheme *quant;
    const tensor_view *elements;
    const tensor_view *out;
    const uint8_t *flat_elements;
    uint8_t *flat_out;
    const uint8_t *scales;
    scale_grid grid;
    global_factor global;
    cast_route widening, narrowing;
    bool narrows;
} dequantize_job;

typedef struct piece_room {
    float values[PIECE];
    float factors[PIECE];
    uint8_t bytes[8 * PIECE];
} piece_room;

static float mx_factor(uint32_t byte) {
    enum { QUIET = 1 << 22 };
    return float_of_bits(byte << 23 | (byte == 0 || byte == NAN_SCALE ? QUIET : 0));
}

static float nvfp4_factor(uint32_t byte, global_factor global) {
    /* e4m3fn's bits, in float32's places, are 2^120 times too small; subnormals too. */
    float scale = float_of_bits((byte & 0x80) << 24 | (byte & 0x7F) << 20 |
                                ((byte & 0x7F) == 0x7F ? F32_INFINITY : 0)) *
                  0x1p120F;
    return global.divides ? scale / global.value : scale * global.value;
}

static void hifloat4_factors(const uint8_t bytes[HIFLOAT4_SCALE_BYTES], float *factors) {
    uint32_t scale = (bytes[0] + ((127U - 48) << 2)) << 21;
    for (unsigned four = 0; four < HIFLOAT4_BLOCK / HIFLOAT4_GROUP; four++) {
        uint32_t doublings = ((uint32_t)bytes[1] >> (7 - four / 2) & 1) +
                             ((uint32_t)bytes[2 + four / 8] >> (7 - four % 8) & 1);
        factors[four] =
            bytes[0] == NAN_SCALE ? mx_factor(NAN_SCALE) : float_of_bits(scale + (doublings << 23));
    }
}

static void scale_blocks(const dequantize_job *job, uint64_t first, size_t count, piece_room *room) {
    size_t block = (size_t)job->quant->group_columns;
    const uint8_t *scales = job->scales + first / block * job->quant->scale_size;
    for (size_t i = 0; i < count / block; i++) {
        if (block == HIFLOAT4_BLOCK)
            hifloat4_factors(scales + i * HIFLOAT4_SCALE_BYTES,
                             room->factors + i * HIFLOAT4_BLOCK / HIFLOAT4_GROUP);
        else
            room->factors[i] =
                block == MX_BLOCK ? mx_factor(scales[i]) : nvfp4_factor(scales[i], job->global);
    }
    scale_loops_for(hansa_isa_level())
        ->multiply(room->values, count, block == HIFLOAT4_BLOCK ? HIFLOAT4_GROUP : block, room->factors);
}

static void scale_tiles(const dequantize_job *job, uint64_t first, size_t count, piece_room *room) {
    const scale_grid *grid = &job->grid;
    size_t group = (size_t)grid->group_columns;
    for (size_t done = 0, part = 0; done < count; done += part) {
        int64_t row = (int64_t)(first + done) / grid->columns;
        size_t column = (first + done) % (uint64_t)grid->columns;
        int64_t band = row / grid->rows * grid->bands + row % grid->rows / grid->group_rows;
        part = min_u64(count - done, (size_t)grid->columns - column);
        part = column % group ? min_u64(part, group - column % group) : part;
        memcpy(room->factors, job->scales + ((size_t)(band * grid->groups) + column / group) * sizeof(float),
               divide_up(part, group) * sizeof(float));
        scale_loops_for(hansa_isa_level())->multiply(room->values + done, part, group, room->factors);
    }
}

static void dequantize_piece(const dequantize_job *job, uint64_t first, size_t count, piece_room *room) {
    size_t bits = job->elements->element_bits;
    const uint8_t *codes = job->flat_elements ? job->flat_elements + first / 8 * bits : room->bytes;
    if (!job->flat_elements)
        hansa_gather(job->elements, first / 8 * bits, room->bytes, count * bits / 8);
    hansa_cast_span(&job->widening, (uint8_t *)room->values, &codes, count, false);
    (has_float_scales(job->quant) ? scale_tiles : scale_blocks)(job, first, count, room);

    size_t width = job->out->element_bits / 8;
    const uint8_t *values = (const uint8_t *)room->values;
    uint8_t *out = job->flat_out ? job->flat_out + first * width : room->bytes;
    if (job->narrows)
        hansa_cast_span(&job->narrowing, out, &values, count, false);
    else
        memcpy(out, values, count * width);
    if (!job->flat_out)
        hansa_scatter(job->out, first * width, out, count * width);
}

static void dequantize_turns(const void *shared, uint64_t first, uint64_t end, uint8_t *scratch) {
    const dequantize_job *job = shared;
    for (uint64_t at = first * PIECE; at < end * PIECE; at += PIECE)
        dequantize_piece(job, at, min_u64(PIECE, (uint64_t)job->out->count - at), (piece_room *)scratch);
}

hansa_status hansa_dequantize_view(hansa_context *context, const quant_scheme *quant,
                                   const tensor_view *elements, const uint8_t *scales, global_factor global,
                                   const tensor_view *out) {
    assert(elements->count == out->count);
    dequantize_job job = {.quant = quant,
                          .elements = elements,
                          .out = out,
                          .flat_elements = view_is_flat(elements) ? view_first_byte(elements) : NULL,
                          .flat_out = view_is_flat(out) ? view_first_byte(out) : NULL,
                          .scales = scales,
                          .grid = hansa_scale_grid(quant, out->rank, out->shape),
                          .global = global};
    cast_pair widening = {.from = quant->codes, .from_bits = elements->element_bits, .to_bits = 32};
    hansa_number_encoding(hansa_dtype_info(HANSA_FLOAT32), &widening.to);
    cast_pair narrowing = {.from = widening.to, .from_bits = 32, .to_bits = out->element_bits};
    hansa_number_encoding(out->type, &narrowing.to);
    hansa_cast_route(&job.widening, &widening, hansa_isa_level());
    job.narrows = hansa_cast_route(&job.narrowing, &narrowing, hansa_isa_level());
    return hansa_run_in_default_mode(context, (parallel_loop){dequantize_turns, &job,
                                                              divide_up((uint64_t)out->count, PIECE),
                                                              (uint64_t)4 * PIECE, sizeof(piece_room)});
}
