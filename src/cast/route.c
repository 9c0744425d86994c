#include "cast/route.h"

#include "core/bytes.h"

#include <assert.h>

const cast_kernels hansa_cast_kernels_scalar = {0};

/* A route in the making. `now` is what the steps so far have made. */
typedef struct builder {
    cast_route *route;
    const wide_steps *wide;
    const encode_steps *encode;
    const decode_steps *decode;
    const hifloat8_steps *hifloat8;
    const plain_steps *plain;
    number_encoding now;
    uint8_t parts;
    bool is_packed;
} builder;

static const number_encoding f64 = {.style = STYLE_IEEE, .bits = 64, .real_type = HANSA_FLOAT64};
static const number_encoding f32 = {.style = STYLE_IEEE, .bits = 32, .real_type = HANSA_FLOAT32};
static const number_encoding bf16 = {.style = STYLE_IEEE, .bits = 16, .real_type = HANSA_BFLOAT16};
static const number_encoding i32 = {.style = STYLE_SIGNED, .bits = 32};
static const number_encoding u8 = {.style = STYLE_UNSIGNED, .bits = 8};

static unsigned width_index(const number_encoding *encoding) {
    return encoding->bits < 8 ? 0 : bit_length(encoding->bits / 16U);
}

static bool is_signed(const number_encoding *encoding) {
    return encoding->style == STYLE_SIGNED;
}

static bool is_narrow(const number_encoding *encoding) {
    return is_float(encoding) && encoding->bits <= 8;
}

/* WIDE_FLOATS if it is none of them. */
static wide_float wide_kind(const number_encoding *encoding) {
    if (!is_float(encoding) || encoding->bits < 16 || encoding->bits > 32)
        return WIDE_FLOATS;
    return encoding->bits == 32 ? WIDE_F32 : encoding->real_type == HANSA_BFLOAT16 ? WIDE_BF16 : WIDE_F16;
}

static void add(builder *build, cast_step *step, const number_encoding *result) {
    assert(!step || build->route->step_count < MOST_STEPS);
    if (step) {
        build->route->steps[build->route->step_count++] = (route_step){step, build->parts};
        build->route->widest = max_u64(build->route->widest, (size_t)build->parts * result->bits / 8);
    }
    build->now = *result;
}

static void let_last_step_saturate(builder *build) {
    if (build->route->settings.pair.saturates)
        build->route->saturating_step = build->route->step_count - 1;
}

/* From an integer type. The range may be narrower than the target's bytes. */
static void to_integer(builder *build, const number_encoding *to, bool clamps) {
    const number_encoding *now = &build->now;
    step_settings *settings = &build->route->settings;
    if (clamps && (lowest_integer(to) > lowest_integer(now) || highest_integer(to) < highest_integer(now))) {
        settings->lowest =
            lowest_integer(to) > lowest_integer(now) ? lowest_integer(to) : lowest_integer(now);
        settings->highest = min_u64(highest_integer(to), highest_integer(now));
        add(build, build->plain->clamp[width_index(now)][is_signed(now)], now);
    }
    add(build, build->plain->resize[width_index(now)][is_signed(now)][width_index(to)], to);
}

/* To a wide float, or to float64 if the target is that or float32 cannot hold the integers. */
static void leave_integers(builder *build, const number_encoding *to) {
    const number_encoding *now = &build->now;
    unsigned width = width_index(now);
    wide_float kind = wide_kind(to);
    /* Any integer that float32 would round overflows float16 anyway. */
    bool may_round_early = width < 2 || kind == WIDE_F32 || kind == WIDE_F16;
    if (is_signed(now) && (width == 0 || width == 2) && kind != WIDE_FLOATS) {
        add(build, (width ? build->wide->from_int32 : build->wide->from_int8)[kind], to);
    } else if (may_round_early && to->bits != 64) {
        add(build, build->plain->to_f32[width][is_signed(now)], &f32);
    } else {
        if (width == 3 && to->bits != 64)
            add(build, build->plain->jam_integer[is_signed(now)], now);
        add(build, build->plain->to_f64[width][is_signed(now)], &f64);
    }
}

/* To a wide float that holds every value, unless the target is float16. */
static void leave_narrow(builder *build, const number_encoding *to) {
    if (build->now.style == STYLE_E8M0) {
        add(build, build->plain->e8m0_to_f32, &f32);
        return;
    }
    const number_encoding *next = wide_kind(to) != WIDE_FLOATS                ? to
                                  : to->bits == 64 || to->style == STYLE_E8M0 ? &f32
                                                                              : &bf16;
    if (build->now.real_type == HANSA_FLOAT8_E5M2 && wide_kind(next) != WIDE_BF16) {
        add(build, next->bits == 16 ? build->decode->e5m2_to_f16 : build->decode->e5m2_to_f32, next);
        return;
    }
    build->route->settings.table = hansa_code_table(&build->now, next->real_type);
    cast_step *own = build->now.style == STYLE_HIFLOAT8 ? build->hifloat8->to_wide[wide_kind(next)] : NULL;
    add(build, own ? own : build->decode->from_narrow[wide_kind(next)], next);
}

/* Exactly. */
static void widen_to(builder *build, const number_encoding *to) {
    if (build->now.bits == 16)
        add(build, build->wide->between[wide_kind(&build->now)][WIDE_F32], &f32);
    if (build->now.bits == 32 && to->bits == 64)
        add(build, build->plain->f32_to_f64, &f64);
}

static void float_to_integer(builder *build, const number_encoding *to, bool saturates) {
    const plain_steps *plain = build->plain;
    wide_float kind = wide_kind(&build->now);
    bool is_u32 = to->bits == 32 && !is_signed(to);
    build->route->settings.float_range[0] = is_u32 ? 0 : INT32_MIN;
    build->route->settings.float_range[1] = is_u32 ? UINT32_MAX : INT32_MAX;
    if (to->bits == 64) {
        widen_to(build, &f64);
        add(build, plain->f64_to_64_bits[is_signed(to)], to);
    } else if (is_u32) {
        widen_to(build, &f32);
        add(build, kind == WIDE_FLOATS ? plain->f64_to_u32 : plain->f32_to_u32, to);
    } else if (kind == WIDE_FLOATS) {
        add(build, plain->f64_to_i32, &i32);
        to_integer(build, to, saturates);
    } else if (to->bits <= 8 && (!saturates || (to->bits == 8 && is_signed(to)))) {
        add(build, build->wide->to_int8[kind], to);
        let_last_step_saturate(build);
    } else {
        add(build, build->wide->to_int32[kind], &i32);
        to_integer(build, to, saturates);
    }
}

/* From a wide float or float64. */
static void float_to_float(builder *build, const number_encoding *to) {
    const plain_steps *plain = build->plain;
    const number_encoding *now = &build->now;
    if (to->bits == 64 || (now->bits == 64 && to->bits == 32)) {
        bool may_overflow = is_float(&build->route->settings.pair.from);
        if (to->bits == 64)
            widen_to(build, to);
        else
            add(build, plain->f64_to_f32, to);
        if (may_overflow && build->route->settings.pair.saturates)
            add(build, plain->tidy_float[width_index(to)], to);
    } else if (now->real_type != to->real_type) {
        if (now->bits == 64)
            add(build, plain->jam_f64_to_f32, &f32);
        if (to->style == STYLE_E8M0) {
            widen_to(build, &f32);
            add(build, plain->f32_to_e8m0, to);
        } else if (to->real_type == HANSA_FLOAT4_E2M1FN && build->route->settings.pair.to_bits == 4) {
            add(build, build->encode->to_packed_e2m1[wide_kind(now)], to);
            build->is_packed = true;
        } else if (is_narrow(to)) {
            if (to->style == STYLE_FNUZ && wide_kind(now) == WIDE_F16)
                widen_to(build, &f32);
            add(build,
                (to->style == STYLE_HIFLOAT8 ? build->hifloat8->from_wide
                                             : build->encode->to_narrow)[wide_kind(now)],
                to);
        } else {
            add(build, build->wide->between[wide_kind(now)][wide_kind(to)], to);
        }
    }
    let_last_step_saturate(build);
}

static void cast_reals(builder *build, const number_encoding *to, bool saturates) {
    const plain_steps *plain = build->plain;
    const number_encoding *now = &build->now;
    /* A complex number's part stays in its type. */
    if (is_float(now) && now->real_type == to->real_type) {
        add(build, plain->tidy_float[width_index(to)], to);
        let_last_step_saturate(build);
        return;
    }
    if (now->style == STYLE_BOOL)
        add(build, plain->integer_to_bool[0], &(number_encoding){.style = STYLE_SIGNED, .bits = 2});
    else if (!is_float(now) && now->bits < 8)
        add(build, plain->extend, now);
    if (is_narrow(now))
        leave_narrow(build, to);
    else if (!is_float(now) && is_float(to))
        leave_integers(build, to);

    if (to->style == STYLE_BOOL)
        add(build, (is_float(now) ? plain->float_to_bool : plain->integer_to_bool)[width_index(now)], &u8);
    else if (is_float(to))
        float_to_float(build, to);
    else if (is_float(now))
        float_to_integer(build, to, saturates);
    else
        to_integer(build, to, saturates);
}

static void convert(builder *build, const cast_pair *pair) {
    const number_encoding *from = &pair->from;
    const number_encoding *to = &pair->to;
    const plain_steps *plain = build->plain;
    if (from->parts == 2 && to->style == STYLE_BOOL) {
        add(build, plain->complex_to_bool[width_index(from)], to);
        return;
    }
    if (from->parts > to->parts)
        add(build, plain->take_real[width_index(from)], from);
    build->parts = from->parts == to->parts ? to->parts : 1;
    cast_reals(build, to, pair->saturates);
    build->parts = 1;
    if (from->parts < to->parts)
        add(build, plain->add_imaginary[width_index(to)], to);
}

static bool changes_no_bits(const cast_pair *pair) {
    const number_encoding *from = &pair->from;
    const number_encoding *to = &pair->to;
    if (is_float(from) || is_float(to) || from->style == STYLE_BOOL || to->style == STYLE_BOOL)
        return false;
    return from->bits == to->bits && from->bits >= 8 && (from->style == to->style || !pair->saturates);
}

bool hansa_cast_route(cast_route *route, const cast_pair *pair, isa_level level) {
    const number_encoding *from = &pair->from;
    const number_encoding *to = &pair->to;
    const cast_kernels *kernels = cast_kernels_for(level);
    bool is_same_type = from->real_type == to->real_type && from->parts == to->parts;
    if (is_same_type ? pair->from_bits == pair->to_bits || !kernels->plain : changes_no_bits(pair))
        return false;
    route->kernels = kernels;
    route->settings = (step_settings){.pair = *pair};
    route->has_long_input = route->avoids_streams = false;
    route->step_count = 0;
    route->saturating_step = -1;
    route->widest = max_u64(pair->to_bits / 8, 1);
    /* A float64 too small for float32 would become 0, which e8m0 tells from any positive number. */
    if (!kernels->plain || (from->real_type == HANSA_FLOAT64 && to->style == STYLE_E8M0))
        return true;

    builder build = {
        route, kernels->wide, kernels->encode, kernels->decode, kernels->hifloat8, kernels->plain, *from,
        1,     false};
    if (pair->from_bits == 4)
        add(&build, kernels->decode->unpack_nibbles, from);
    else if (pair->from_bits < 8)
        add(&build, kernels->plain->unpack, from);
    if (!is_same_type)
        convert(&build, pair);
    if (pair->to_bits == 4)
        add(&build, build.is_packed ? NULL : kernels->encode->pack_nibbles, to);
    else if (pair->to_bits < 8)
        add(&build, kernels->plain->pack, to);
    else if (to->bits < 8 && !is_float(to))
        add(&build, kernels->plain->cut, to);
    return true;
}
