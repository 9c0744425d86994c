#include "model/sketch.h"

#include "archive/borrowing.h"
#include "cast/cast.h"
#include "core/error.h"
#include "model/model.h"

enum {
    RUN_LENGTH = 128,
    SPOT_COUNT = 6,
    /* Each spot takes a read. */
    SMALLEST_TRANSPOSED = 16 << 10
};

static size_t width_of(const sketch *own) {
    return hansa_dtype_info(own->dtype)->bits / 8U;
}

static hansa_dtype plain_type(const hansa_model_entry *entry) {
    const dtype_info *type = hansa_dtype_info(entry->dtype);
    bool is_plain = !entry->blocks && !entry->is_big_endian && type && type->bits && type->bits % 8 == 0 &&
                    type->bits <= 64 && entry->size % (type->bits / 8U) == 0;
    return is_plain ? entry->dtype : HANSA_UINT8;
}

static uint32_t rows_in_memory(const hansa_model_entry *entry, size_t width) {
    if (entry->rank != 2 || entry->size < SMALLEST_TRANSPOSED ||
        hansa_entry_element_count(entry) != entry->size / width)
        return 0;
    for (int axis = 0; axis < 2; axis++)
        if (entry->shape[axis] < 2 || entry->shape[axis] > LONGEST_TRANSPOSED_AXIS)
            return 0;
    return (uint32_t)entry->shape[entry->strides && entry->strides[0] == 1];
}

static uint64_t hash_values(const sketch *own, const uint8_t *elements, size_t count, uint64_t seed) {
    if (!hansa_widens_to(own->dtype, HANSA_FLOAT64))
        return hash_bytes(elements, count * width_of(own), seed);
    uint8_t wide[RUN_LENGTH * sizeof(double)];
    hansa_cast_run(hansa_dtype_info(HANSA_FLOAT64), wide, hansa_dtype_info(own->dtype), elements, count);
    return hash_bytes(wide, count * sizeof(double), seed);
}

static bool is_constant(const uint8_t *elements, size_t count, size_t width) {
    return memcmp(elements, elements + width, (count - 1) * width) == 0;
}

/* Widening leaves the last bits of the mantissa clear. */
static void note_widening(const uint8_t *run, sketch *made) {
    enum { FLOAT8_BITS = 3, BFLOAT16_BITS = 7, FLOAT16_BITS = 10, FLOAT32_BITS = 23 };
    const dtype_info *type = hansa_dtype_info(made->dtype);
    size_t width = width_of(made);
    uint64_t seen = UINT64_C(1) << 63;
    for (size_t i = 0; i < RUN_LENGTH; i++)
        seen |= load_le(run + i * width, width);
    int used = type->bits - 1 - type->exponent_bits - __builtin_ctzll(seen);
    made->is_float8 = used <= FLOAT8_BITS;
    made->is_widened = used <= (width == 8                     ? FLOAT32_BITS
                                : width == 4                   ? FLOAT16_BITS
                                : made->dtype == HANSA_FLOAT16 ? BFLOAT16_BITS
                                                               : FLOAT8_BITS);
}

/* The middle comes first, since the first rows of an embedding may be padding. */
static hansa_status sample_run(const hansa_source *source, sketch *made, bool *is_telling) {
    static const unsigned sixteenths[] = {8, 3, 0};
    size_t width = width_of(made);
    uint64_t count = made->size / width;
    uint8_t run[RUN_LENGTH * sizeof(double)];
    *is_telling = false;
    for (size_t i = 0; i < COUNT_OF(sixteenths) && !*is_telling; i++) {
        uint64_t first = (count - RUN_LENGTH) / 16 * sixteenths[i];
        TRY(hansa_source_read(source, made->offset + first * width, run, RUN_LENGTH * width));
        *is_telling = !is_constant(run, RUN_LENGTH, width);
    }
    note_widening(run, made);
    made->values = hash_values(made, run, RUN_LENGTH, count);
    for (size_t i = 0; i < SKETCH_LENGTH; i++)
        made->tops[i] =
            (uint16_t)(width == 1 ? (uint64_t)run[i] << 8 : load_le(run + (i + 1) * width - 2, 2));
    return HANSA_OK;
}

/* Spots come in pairs that change places in the transpose. None is on the diagonal, or a square matrix would
 * pass for its own transpose. */
static hansa_status sample_spots(const hansa_source *source, sketch *made) {
    static const unsigned sixteenths[SPOT_COUNT] = {1, 15, 5, 8, 11, 3};
    size_t width = width_of(made);
    uint64_t rows = made->rows;
    uint64_t columns = made->size / width / rows;
    uint8_t spots[SPOT_COUNT * sizeof(double)];
    uint8_t turned[sizeof spots];
    for (size_t i = 0; i < SPOT_COUNT; i++) {
        uint64_t place = rows * sixteenths[i] / 16 * columns + columns * sixteenths[i ^ 1] / 16;
        TRY(hansa_source_read(source, made->offset + place * width, spots + i * width, width));
        memcpy(turned + (i ^ 1) * width, spots + i * width, width);
    }
    made->spots = hash_values(made, spots, SPOT_COUNT, rows << 32 | columns);
    made->spots_if_turned = hash_values(made, turned, SPOT_COUNT, columns << 32 | rows);
    made->rows =
        made->spots == made->spots_if_turned || is_constant(spots, SPOT_COUNT, width) ? 0 : made->rows;
    return HANSA_OK;
}

hansa_status hansa_sketch_tensor(const hansa_source *source, const hansa_model_entry *entry, sketch *made,
                                 bool *is_telling) {
    *made = (sketch){entry->offset, entry->size, plain_type(entry), .key = hansa_entry_key(entry)};
    TRY(sample_run(source, made, is_telling));
    made->rows = made->dtype == entry->dtype ? rows_in_memory(entry, width_of(made)) : 0;
    return *is_telling && made->rows ? sample_spots(source, made) : HANSA_OK;
}

static unsigned bits_between(unsigned a, unsigned b) {
    unsigned distance = a > b ? a - b : b - a;
    return distance ? 33 - (unsigned)__builtin_clz(distance) : 0;
}

/* The step from the base is set against the step from the element before, which is what a coder could do
 * alone. */
float hansa_bits_saved(const sketch *own, const sketch *base) {
    unsigned shift = width_of(own) == 1 ? 8 : 0;
    int saved = 0;
    for (size_t i = 1; i < SKETCH_LENGTH; i++) {
        unsigned top = own->tops[i];
        saved += (int)bits_between((top & 0x7FFF) >> shift, (own->tops[i - 1] & 0x7FFFU) >> shift) -
                 (int)bits_between(top >> shift, (unsigned)base->tops[i] >> shift);
    }
    return (float)saved / (SKETCH_LENGTH - 1);
}
