/* From a wide float to codes of 8 bits, by float32 scales. */
#include "quant/encoders_simd.h"

#include <assert.h>

typedef enum quotient_codes { REGULAR, HIFLOAT8_TO_16, HIFLOAT8 } quotient_codes;

/* A quick pass gives up on what is not finite, or beyond the reach of its codes. A careful one takes all. */
typedef struct division {
    quotient_codes codes;
    bool is_careful;
    wide_float type;
    regular_encoder encoder;
    vec nan;
    vec highest; /* of whatever is cheapest to follow */
} division;

typedef struct quotients {
    vec magnitudes[4]; /* for HiFloat8, two of sixteenths */
    vec signs, are_nan;
} quotients;

ALWAYS_INLINE division make_division(const number_encoding *to, quotient_codes codes, bool is_careful,
                                     wide_float type) {
    return (division){codes,
                      is_careful,
                      type,
                      codes == REGULAR ? make_regular_encoder(to) : (regular_encoder){0},
                      vec_splat_u8(codes == REGULAR ? (unsigned)nan_code(to) : HIFLOAT8_NAN),
                      vec_zero()};
}

ALWAYS_INLINE bool must_give_up(const division *work) {
    vec most = work->highest;
    return !work->is_careful &&
           !vec_is_zero(
               work->codes == HIFLOAT8_TO_16 ? vec_sub_saturated_u8(most, vec_splat_u8(HALF_STEPS_AT_16))
               : work->codes == HIFLOAT8 ? vec_sub_saturated_u16(most, vec_splat_u16(sixteenths_at(F32_BIAS)))
               : work->type == WIDE_BF16 ? vec_equal(most, vec_splat_u8(UINT8_MAX), 1)
                                         : vec_greater_i32(most, vec_splat_u32(F32_INFINITY - 1)));
}

ALWAYS_INLINE quotients divide_batch(division *work, const uint8_t *values, vec divisor) {
    batch in = load_batch(values, work->type);
    quotients out = {.signs = in.signs};
    vec are_nan[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        out.magnitudes[i] = vec_divide_f32(in.magnitudes[i], divisor);
        are_nan[i] = vec_greater_i32(in.magnitudes[i], vec_splat_u32(F32_INFINITY));
        if (work->codes != REGULAR && i % 2)
            out.magnitudes[i / 2] = pack_sixteenths(out.magnitudes[i - 1], out.magnitudes[i]);
        else if (work->codes == REGULAR && work->is_careful)
            out.magnitudes[i] =
                vec_min_u16(out.magnitudes[i], vec_splat_u32(bits_of_float(0x1p64F) | 0xFFFF));
        else if (work->codes == REGULAR && work->type != WIDE_BF16)
            work->highest = vec_max_u32(work->highest, in.magnitudes[i]);
    }
    out.are_nan = pack_words(are_nan);
    return out;
}

ALWAYS_INLINE void store_quotients(division *work, quotients in, uint8_t *out, bool streams) {
    vec codes;
    if (work->codes != REGULAR) {
        vec half_steps = hifloat8_half_steps(in.magnitudes, work->codes == HIFLOAT8);
        work->highest = work->codes == HIFLOAT8
                            ? vec_max_u16(work->highest, vec_max_u16(in.magnitudes[0], in.magnitudes[1]))
                            : vec_max_u8(work->highest, half_steps);
        codes = hifloat8_of_half_steps(half_steps);
        /* Zero has no sign. */
        in.signs = vec_and(in.signs, vec_add_saturated_u8(half_steps, vec_splat_u8(0x7F)));
    } else {
        codes = count_regular_steps(in.magnitudes, &work->encoder);
        if (work->type == WIDE_BF16)
            work->highest = vec_max_u8(work->highest, codes);
        codes = vec_min_u8(codes, work->encoder.largest);
    }
    if (work->is_careful)
        codes = vec_select_by_top_bit(in.are_nan, codes, work->nan);
    codes = vec_order_packed(with_signs(codes, in.signs, 8), packing_rounds(work->type));
    vec_store_or_stream(out, &codes, 1, streams);
}

/* Returns whether the codes are right. HiFloat8's two steps in a row outlast the CPU's window, so a quick
 * pass divides each batch before it encodes the last, which gains a sixth on Zen 5. */
ALWAYS_INLINE bool divide_groups(wide_values in, size_t group, const uint8_t *divisors, code_results out,
                                 quotient_codes codes, bool is_careful, wide_float type) {
    division work = make_division(out.codes, codes, is_careful, type);
    size_t lead = codes != REGULAR && !is_careful ? VEC_BYTES : 0;
    quotients last = {0};
    if (lead)
        last = divide_batch(&work, in.data, vec_load_repeated_u32(divisors, VEC_BYTES));
    for (size_t i = lead, end = 0; end < in.count; divisors += 4) {
        vec divisor = vec_load_repeated_u32(divisors, VEC_BYTES);
        for (end += min_u64(group, in.count - end); i < end; i += VEC_BYTES) {
            fetch_batch(in.data + (i - lead) * wide_size(type), out.ahead, type);
            quotients next = divide_batch(&work, in.data + i * wide_size(type), divisor);
            store_quotients(&work, lead ? last : next, out.data + i - lead, out.streams);
            last = next;
        }
    }
    if (lead) {
        fetch_batch(in.data + (in.count - lead) * wide_size(type), out.ahead, type);
        store_quotients(&work, last, out.data + in.count - lead, out.streams);
    }
    return !must_give_up(&work);
}

/* GCC 12 would otherwise make some constants anew for each batch. */
typedef struct threshold_constants {
    vec magnitude, cell, offset, least_normal, normal_codes;
} threshold_constants;

ALWAYS_INLINE vec look_up_thresholds(const uint8_t *values, vec addends, vec origin,
                                     const threshold_constants *held, unsigned shift) {
    vec v[2];
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        vec magnitudes = vec_and(vec_load(values + i * VEC_BYTES), held->magnitude);
        vec addend = vec_lookup(addends, vec_and(vec_shift_right_u16(magnitudes, 3), held->cell));
        v[i] = vec_shift_right_u16(vec_sub_saturated_u16(vec_add_u16(magnitudes, addend), origin), shift);
    }
    return vec_pack_unsigned_i16(v[0], v[1]);
}

/* A batch with a code that is neither normal nor zero is divided. If such batches are common, it stops.
 * Returns the number of groups that it has done. */
ALWAYS_INLINE size_t threshold_groups(wide_values in, group_divisors by, code_results out,
                                      unsigned mantissa_bits) {
    /* What such a batch costs, in others. */
    enum { MISS_COST = 8, FREE_MISSES = 3 };
    division work = make_division(out.codes, REGULAR, true, WIDE_BF16);
    unsigned offset = threshold_offset(mantissa_bits);
    unsigned least_normal = 1U << mantissa_bits;
    threshold_constants held = {vec_settle(vec_splat_u16(INT16_MAX)), vec_settle(vec_splat_u16(15)),
                                vec_settle(vec_splat_u8(offset)),
                                vec_settle(vec_splat_u8(offset + least_normal)),
                                vec_splat_u8((unsigned)largest_code(out.codes) - least_normal)};
    size_t misses = 0;
    size_t group = 0;
    for (size_t i = 0; i < in.count; group++) {
        vec addends = vec_load_table(by.thresholds[group].addends);
        vec origin = vec_load_repeated_u32((const uint8_t *)by.thresholds[group].origin, VEC_BYTES);
        for (size_t end = i + min_u64(by.group, in.count - i); i < end; i += VEC_BYTES) {
            const uint8_t *values = in.data + 2 * i;
            fetch_batch(values, out.ahead, WIDE_BF16);
            vec raised = look_up_thresholds(values, addends, origin, &held, 7 - mantissa_bits);
            vec not_normal = vec_sub_saturated_u8(vec_sub_u8(raised, held.least_normal), held.normal_codes);
            if (__builtin_expect(vec_is_zero(vec_min_u8(not_normal, raised)), 1)) {
                vec codes = with_signs(vec_sub_saturated_u8(raised, held.offset),
                                       load_batch(values, WIDE_BF16).signs, 8);
                codes = vec_order_packed(codes, 1);
                vec_store_or_stream(out.data + i, &codes, 1, out.streams);
            } else if (++misses <= FREE_MISSES + i / VEC_BYTES / MISS_COST) {
                vec divisor = vec_load_repeated_u32(by.scales + group * 4, VEC_BYTES);
                store_quotients(&work, divide_batch(&work, values, divisor), out.data + i, out.streams);
            } else {
                return group;
            }
        }
    }
    return group;
}

static void encode_divided(const wide_values *all, const group_divisors *by, const code_results *results) {
    size_t group = by->group;
    assert(all->count % VEC_BYTES == 0 && group > 0 && group % VEC_BYTES == 0);
    size_t groups_done = !by->thresholds                      ? 0
                         : results->codes->mantissa_bits == 3 ? threshold_groups(*all, *by, *results, 3)
                                                              : threshold_groups(*all, *by, *results, 2);
    size_t done = groups_done * group;
    if (done >= all->count)
        return;
    wide_values in = {all->data + done * wide_size(all->type), all->count - done, all->type};
    code_results out = {results->data + done, results->codes, results->streams, results->ahead};
    const uint8_t *divisors = by->scales + groups_done * 4;
    if (out.codes->style != STYLE_HIFLOAT8) {
        if (!WITH_CONSTANT_TYPE(&in, divide_groups, group, divisors, out, REGULAR, false))
            WITH_CONSTANT_TYPE(&in, divide_groups, group, divisors, out, REGULAR, true);
    } else if (!(by->largest <= 16
                     ? WITH_CONSTANT_TYPE(&in, divide_groups, group, divisors, out, HIFLOAT8_TO_16, false)
                     : WITH_CONSTANT_TYPE(&in, divide_groups, group, divisors, out, HIFLOAT8, false))) {
        WITH_CONSTANT_TYPE(&in, divide_groups, group, divisors, out, HIFLOAT8, true);
    }
}

const divide_kernels ISA_NAME(hansa_divide_kernels) = {VEC_BYTES, encode_divided};
