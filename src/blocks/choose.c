#include "blocks/choose.h"

#include "blocks/blocks.h"
#include "blocks/columns.h"
#include "codec/sample.h"
#include "core/dtype.h"
#include "core/error.h"

/* Below this, tables and states cost more than they save. */
enum { SMALLEST_BY_FIELDS = 4 << 10 };

/* GPTQ, AWQ and compressed-tensors pack 4-bit codes into int32, and the MX formats into uint8. */
static bool may_be_packed(hansa_dtype dtype) {
    return dtype == HANSA_INT32 || dtype == HANSA_UINT32 || dtype == HANSA_UINT8 ||
           hansa_dtype_info(dtype)->bits == 4;
}

/* Whether all nibbles seem to be drawn one by one from one uneven distribution. Both tests are chi-squared,
 * which divided by the sample's size is about 1.4 times the bits at stake. */
static bool looks_like_nibbles(const uint8_t *data, size_t size) {
    enum { SAMPLED = SMALLEST_BY_FIELDS, NIBBLES = 2 * SAMPLED, ONE = 256 };
    uint8_t room[SAMPLED];
    uint32_t places[SAMPLE_RUNS];
    const uint8_t *sample = hansa_sample_take(data, size, SAMPLED, room, places);
    uint32_t bytes[2][256] = {{0}};
    for (size_t i = 0; i < SAMPLED; i++)
        bytes[i % 2][sample[i]]++;
    uint64_t nibbles[16] = {0};
    for (size_t byte = 0; byte < 256; byte++) {
        bytes[0][byte] += bytes[1][byte];
        nibbles[byte % 16] += bytes[0][byte];
        nibbles[byte / 16] += bytes[0][byte];
    }
    uint64_t squares = 0;
    for (size_t nibble = 0; nibble < 16; nibble++)
        squares += nibbles[nibble] * nibbles[nibble];
    /* Coding must save 0.3%. NVFP4 saves 0.7%. */
    if (16 * squares < (uint64_t)NIBBLES * NIBBLES * 61 / 60)
        return false;
    uint64_t misfit = 0;
    for (size_t byte = 0; byte < 256; byte++) {
        int64_t expected = (int64_t)(nibbles[byte % 16] * nibbles[byte / 16] * ONE / NIBBLES / 2);
        int64_t miss = (int64_t)bytes[0][byte] * ONE - expected;
        misfit += (uint64_t)(miss * miss / (expected + ONE));
    }
    /* Chance gives half of this. The other half costs less than a cascade's whole bits would. */
    return misfit < (uint64_t)ONE * SAMPLED / 8;
}

/* As where rows repeat or are zero. It looks at one block in every few: an odd number, to keep out of step
 * with most rows. */
static bool blocks_repeat(const uint8_t *data, size_t size, size_t block_size) {
    enum { PROBES = 1024, ODDS = 32 };
    size_t step = size / block_size / PROBES | 1;
    size_t offset = block_size / 2 - 4;
    return hansa_sample_repeats(data + offset, size - offset,
                                (repeat_probe){8, 8, step * block_size, step, ODDS});
}

hansa_status hansa_encode_alone(codec_workspace *space, const uint8_t *data, size_t size, hansa_dtype dtype,
                                row_grid grid, const hansa_block_layout *layout, uint8_t *room, buffer *spare,
                                coded_chunk *chunk) {
    const hansa_block_layout *nibbles = &hansa_block_types[BLOCK_OF_NIBBLES].layout;
    bool is_long = size >= SMALLEST_BY_FIELDS;
    if (is_long && !layout && may_be_packed(dtype) && looks_like_nibbles(data, size))
        layout = nibbles;
    coded_chunk by_fields = {.payload_size = SIZE_MAX};
    if (is_long && layout && size % layout->size == 0) {
        const block_type *type = hansa_block_type_of(layout);
        const column_type *columns = hansa_column_type_of(layout);
        if (type)
            TRY(hansa_blocks_encode(space, type, data, size, spare, &by_fields));
        else if (columns)
            TRY(hansa_columns_encode(space, columns, data, size, spare, &by_fields));
        *chunk = by_fields;
        /* Other codecs may win on noise, where most codes have one value, and where blocks repeat. */
        if (by_fields.payload_size < size && by_fields.payload_size > size / 3 * 2 &&
            !blocks_repeat(data, size, layout->size))
            return HANSA_OK;
    }
    TRY(hansa_chunk_encode(space, data, size, dtype, grid, room, chunk));
    *chunk = by_fields.payload_size < chunk->payload_size ? by_fields : *chunk;
    return HANSA_OK;
}
