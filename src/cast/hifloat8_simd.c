/* Steps to and from HiFloat8. */
#include "cast/decode_simd.h"
#include "cast/halves_simd.h"

/* A magnitude's rank is its place among HiFloat8's 128. The ranks here are greater by this. */
enum { RANK_BIAS = 56 };

/* In the order that packing gives. Wherever the mantissa has one length, the rank is a linear function of
 * float16's bits. The lines are less steep the further they lie from 1, so minima and maxima choose among
 * them, and an average both halves a slope and rounds. */
ALWAYS_INLINE vec hifloat8_ranks_of_f16(const vec magnitudes[2], vec eighths) {
    vec quarters = vec_average_u8(eighths, CONSTANT_U8(127));
    vec three_bits = vec_pack_unsigned_i16(vec_multiply_rounded_i16(magnitudes[0], CONSTANT_U16(1 << 8)),
                                           vec_multiply_rounded_i16(magnitudes[1], CONSTANT_U16(1 << 8)));
    vec two_bits[2] = {vec_average_u8(eighths, CONSTANT_U8(96)), vec_average_u8(eighths, CONSTANT_U8(152))};
    vec one_bit[2] = {vec_average_u8(quarters, CONSTANT_U8(64)), vec_average_u8(quarters, CONSTANT_U8(180))};

    /* Float16's subnormals have a line too. Under 192 units of 2^-24 it gives too much, since the rank then
     * rises at 2, 6, 12, 24, 48 and 96 units. These are the excesses, by 16 units and by 2. */
    static const uint8_t excesses[2][16] = {{2, 2, 2, 1, 1, 1, 0, 0, 1, 1, 1, 1},
                                            {4, 3, 3, 2, 2, 2, 1, 1, 1, 1, 1, 1}};
    vec units = vec_pack_unsigned_i16(magnitudes[0], magnitudes[1]);
    vec excess = vec_add_u8(
        vec_lookup(vec_load_table(excesses[0]), vec_and(vec_shift_right_u16(units, 4), CONSTANT_U8(15))),
        vec_lookup(vec_load_table(excesses[1]), vec_average_u8(units, CONSTANT_U8(2 * 0x70 - 1))));
    vec subnormal = vec_sub_u8(vec_average_u8(eighths, CONSTANT_U8(124)), excess);

    vec at_least = vec_max_u8(two_bits[0], vec_min_u8(one_bit[0], subnormal));
    return vec_min_u8(vec_max_u8(three_bits, at_least), vec_min_u8(two_bits[1], one_bit[1]));
}

/* Each eight ranks have eight codes in a row, in an order that an XOR gives. */
ALWAYS_INLINE vec hifloat8_of_ranks(vec ranks) {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a designator. */
#define FROM_RANK(rank, code) [((rank) + RANK_BIAS) / 8 % 16] = ((rank) + RANK_BIAS) ^ (code)
    static const uint8_t changes[16] = {
        FROM_RANK(0, 0x00),  FROM_RANK(8, 0x7E),   FROM_RANK(16, 0x76),  FROM_RANK(24, 0x5C),
        FROM_RANK(32, 0x54), FROM_RANK(40, 0x38),  FROM_RANK(48, 0x30),  FROM_RANK(56, 0x18),
        FROM_RANK(64, 0x08), FROM_RANK(72, 0x10),  FROM_RANK(80, 0x20),  FROM_RANK(88, 0x28),
        FROM_RANK(96, 0x40), FROM_RANK(104, 0x48), FROM_RANK(112, 0x60), FROM_RANK(120, 0x68)};
#undef FROM_RANK
    return vec_xor(
        ranks, vec_lookup(vec_load_table(changes), vec_and(vec_shift_right_u16(ranks, 3), CONSTANT_U8(15))));
}

/* A batch, encoded so far that it shows whether a value is 2^15 or more, or NaN. Only then do the magnitudes
 * need clamping. */
typedef struct started_batch {
    half_batch halves;
    /* The magnitudes' bytes. For float16 the magnitudes are not doubled, and `highs` counts eighths of a
     * binade. */
    vec lows, highs;
} started_batch;

ALWAYS_INLINE half_batch load_unjammed(const uint8_t *in, wide_float from) {
    return from == WIDE_BF16 ? load_as_halves(in, from) : load_as_singles(in, from, false);
}

ALWAYS_INLINE started_batch start_batch(const uint8_t *in, wide_float from) {
    started_batch batch = {.halves = from == WIDE_F32 ? load_as_singles(in, from, false)
                                                      : load_as_halves(in, from)};
    vec *magnitudes = batch.halves.magnitudes;
    if (from != WIDE_F16) {
        vec_unzip(magnitudes[0], magnitudes[1], 1, &batch.lows, &batch.highs);
        return batch;
    }
    UNROLLED
    for (size_t i = 0; i < 2; i++)
        magnitudes[i] = vec_and(vec_load(in + i * VEC_BYTES), vec_splat_u16(0x7FFF));
    batch.highs =
        vec_pack_unsigned_i16(vec_shift_right_u16(magnitudes[0], 7), vec_shift_right_u16(magnitudes[1], 7));
    return batch;
}

ALWAYS_INLINE bool has_large(vec highs, wide_float from) {
    return vec_any_top_bit(vec_sub_saturated_u8(highs, from == WIDE_F16
                                                           ? CONSTANT_U8(8 * (F16_BIAS + 15) - 0x80)
                                                           : CONSTANT_U8(BF16_BIAS + 15 - 0x80)));
}

ALWAYS_INLINE vec finish_batch(const started_batch *batch, const hifloat8_encoder *encoder, wide_float from) {
    if (from != WIDE_F16)
        return hifloat8_of_bytes(batch->highs, batch->lows, &batch->halves, encoder);
    return add_hifloat8_signs(
        hifloat8_of_ranks(hifloat8_ranks_of_f16(batch->halves.magnitudes, batch->highs)), batch->halves.signs,
        1);
}

/* Two batches at a time, because each is a long chain of operations. */
ALWAYS_INLINE void to_hifloat8(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                               step_mode mode, wide_float from) {
    (void)settings;
    hifloat8_encoder encoder = make_hifloat8_encoder(mode.saturates);
    size_t size = BATCH * wide_size(from);
    for (const uint8_t *end = out + count; out < end; out += 2 * (size_t)BATCH, in += 2 * size) {
        fetch_input(in, 2 * size, mode);
        started_batch batches[2] = {start_batch(in, from), start_batch(in + size, from)};
        vec codes[2];
        if (__builtin_expect(has_large(vec_max_u8(batches[0].highs, batches[1].highs), from), 0)) {
            UNROLLED
            for (size_t i = 0; i < 2; i++) {
                const uint8_t *again = untracked(in) + i * size;
                half_batch batch = load_unjammed(again, from);
                codes[i] = vec_select_by_top_bit(find_nans(again, from), hifloat8_codes(&batch, &encoder),
                                                 vec_splat_u8(HIFLOAT8_NAN));
            }
        } else {
            codes[0] = finish_batch(&batches[0], &encoder, from);
            codes[1] = finish_batch(&batches[1], &encoder, from);
        }
        put_output(out, codes, 2, mode);
    }
}

WIDE_STEPS(to_hifloat8)
#ifdef VEC_HAS_LOOKUP_128
const hifloat8_steps ISA_NAME(hansa_cast_hifloat8_steps) = {BY_WIDE(to_hifloat8), {NULL}};
#else
/* HiFloat8's normal numbers, by way of a byte with float16's exponent and three bits of mantissa.
 *
 * In each group of eight codes that byte rises in steps of 1, 2 or 4, once the exponent's bits are flipped
 * where it is negative. The group's key does that, and leaves a place from 128, 0 or 8 up for those three
 * kinds. */
ALWAYS_INLINE void compute_hifloat8(vec codes, wide_float to, vec planes[2]) {
    static const uint8_t keys[16] = {0x80, 0x88, 0x90, 0x98, 0xA0, 0xA8, 0xB0, 0xB8,
                                     0x40, 0x48, 0x54, 0x5C, 0x68, 0x60, 0x7E, 0x76};
    /* What a place adds to itself. For those from 128 up it is 0. */
    static const uint8_t stretches[16] = {0, 1, 2, 3, 4, 5, 6, 7, 0, 3, 6, 9, 12, 15, 18, 21};
#define START(exponent, first_place) (uint8_t)(8 * ((exponent) + 15) - (first_place))
    static const uint8_t starts[16] = {0,
                                       START(0, 128),
                                       START(1, 128),
                                       START(-1, 128),
                                       START(2, 128),
                                       START(3, 128),
                                       START(-2, 128),
                                       START(-3, 128),
                                       START(4, 0),
                                       START(6, 0),
                                       START(-5, 0),
                                       START(-7, 0),
                                       START(8, 8),
                                       START(12, 8),
                                       START(-11, 8),
                                       START(-15, 8)};
#undef START
    vec group = vec_and(vec_shift_right_u16(codes, 3), CONSTANT_U8(15));
    vec place = vec_xor(vec_and(codes, CONSTANT_U8(0x7F)), vec_lookup(vec_load_table(keys), group));
    vec bytes = vec_add_u8(vec_add_u8(place, vec_lookup(vec_load_table(starts), group)),
                           vec_lookup(vec_load_table(stretches), place));
    unsigned shift = to == WIDE_F16 ? 7 : 4;
    vec high = vec_and(vec_shift_right_u16(bytes, 8 - shift), vec_splat_u8(0xFFU >> (8 - shift)));
    planes[0] = vec_and(vec_shift_left_u16(bytes, shift), vec_splat_u8(0xFFU << shift));
    planes[1] = vec_or(to == WIDE_F16 ? high : vec_add_u8(high, CONSTANT_U8((BF16_BIAS - F16_BIAS) / 2)),
                       vec_and(codes, CONSTANT_U8(0x80)));
}

/* The subnormals of both types lie in a window of 16 magnitudes, for which a look-up mends what was computed.
 * Infinity and NaN take the long way. */
ALWAYS_INLINE void from_hifloat8(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                                 step_mode mode, wide_float to) {
    static const uint8_t places[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    /* The last two magnitudes, at 2^-15, are subnormal in float16. */
    vec turn = vec_splat_u8(to == WIDE_F16 ? 2 : 0);
    vec window = vec_and(vec_sub_u8(vec_load_table(places), turn), CONSTANT_U8(0x7F));
    vec errors[2];
    vec planes[2];
    compute_hifloat8(window, to, planes);
    look_up_every_section(window, settings->table, 8, errors);
    errors[0] = vec_xor(errors[0], planes[0]);
    errors[1] = vec_xor(errors[1], planes[1]);

    for (size_t i = 0; i < count; i += BATCH) {
        fetch_input(in + i, BATCH, mode);
        vec codes = vec_order_for_zips(vec_load(in + i), to == WIDE_F32 ? 2 : 1);
        vec is_special =
            vec_or(vec_equal(vec_and(codes, CONSTANT_U8(0x7F)), CONSTANT_U8(HIFLOAT8_INFINITY), 1),
                   vec_equal(codes, CONSTANT_U8(HIFLOAT8_NAN), 1));
        if (__builtin_expect(vec_any_top_bit(is_special), 0)) {
            look_up_any(codes, settings->table, settings->table->sign_alone, 8, planes);
        } else {
            vec place = vec_add_u8(vec_and(vec_add_u8(codes, turn), CONSTANT_U8(0x7F)), CONSTANT_U8(0x70));
            compute_hifloat8(codes, to, planes);
            planes[0] = vec_xor(planes[0], vec_lookup(errors[0], place));
            planes[1] = vec_xor(planes[1], vec_lookup(errors[1], place));
        }
        store_planes(out + i * wide_size(to), planes, to, mode);
    }
}

WIDE_STEPS(from_hifloat8)
const hifloat8_steps ISA_NAME(hansa_cast_hifloat8_steps) = {BY_WIDE(to_hifloat8), BY_WIDE(from_hifloat8)};
#endif
