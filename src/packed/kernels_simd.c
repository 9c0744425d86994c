#include "packed/kernels.h"

#include "simd/widest.h"

/* A band's sums for a block of tokens fill three quarters of the registers. */
enum { PANEL_VECS = PAIR_BYTES / VEC_BYTES, BAND_PANELS = VEC_BYTES == 64 ? 4 : 1 };
enum { BAND_VECS = BAND_PANELS * PANEL_VECS, MOST_CHAINS = GROUP_PAIRS };

/* In bytes. On Zen 5 this reads coded panels a third faster than the CPU does unaided, and more gains
 * nothing. */
enum { WEIGHTS_AHEAD = 4096 };

/* On Intel's cores two multiply-adds are reported to be faster than the instruction for pairs. */
static bool takes_pairs(void) {
#ifdef VEC_HAS_PAIR_PRODUCTS
    return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
#else
    return false;
#endif
}

/* Stores one vector of low bytes, and returns their codes. Sets bits in *misses if the table lacks a value.
 */
ALWAYS_INLINE vec encode_pairs(const uint8_t *plain, const vec *entries, vec table, uint8_t *lows,
                               vec *misses) {
    vec first = vec_load(plain);
    vec second = vec_load(plain + PAIR_BYTES);
    vec low_byte = vec_splat_u16(0xFF);
    vec_store(lows, vec_pack_unsigned_i16(vec_and(first, low_byte), vec_and(second, low_byte)));
    vec highs = vec_pack_unsigned_i16(vec_shift_right_u16(first, 8), vec_shift_right_u16(second, 8));
    vec codes = vec_zero();
    UNROLLED
    for (unsigned code = 1; code < TABLE_SIZE; code++)
        codes = vec_or(codes, vec_and(vec_equal(highs, entries[code], 1), vec_splat_u8(code)));
    *misses = vec_or(*misses, vec_xor(highs, vec_lookup(table, codes)));
    return codes;
}

static uint64_t encode(const uint8_t *plain, size_t groups, const uint8_t *table, uint8_t *coded) {
    vec entries[TABLE_SIZE];
    for (size_t code = 0; code < TABLE_SIZE; code++)
        entries[code] = vec_splat_u8(table[code]);
    vec whole = vec_load_table(table);
    uint64_t with_exceptions = 0;
    for (size_t group = 0; group < groups; group++, plain += PLAIN_GROUP_BYTES, coded += CODED_GROUP_BYTES) {
        vec misses = vec_zero();
        for (size_t at = 0; at < PAIR_BYTES; at += VEC_BYTES) {
            vec first = encode_pairs(plain + at, entries, whole, coded + at, &misses);
            vec second = encode_pairs(plain + PLAIN_GROUP_BYTES / 2 + at, entries, whole,
                                      coded + HALF_VALUES + at, &misses);
            vec_store(coded + GROUP_VALUES + at, vec_or(first, vec_shift_left_u16(second, 4)));
        }
        with_exceptions |= (uint64_t)!vec_is_zero(misses) << group;
    }
    return with_exceptions;
}

/* Two of a group's pairs of columns. */
ALWAYS_INLINE void decode_half(const uint8_t *coded, size_t half, vec table, vec pairs[2][PANEL_VECS]) {
    UNROLLED
    for (size_t i = 0; i < PANEL_VECS; i++) {
        vec codes = vec_load(coded + GROUP_VALUES + i * VEC_BYTES);
        codes = vec_and(half ? vec_shift_right_u16(codes, 4) : codes, vec_splat_u8(15));
        vec_zip(vec_load(coded + half * HALF_VALUES + i * VEC_BYTES), vec_lookup(table, codes), 1,
                &pairs[0][i], &pairs[1][i]);
    }
}

ALWAYS_INLINE void decode_group(const uint8_t *coded, vec table, uint8_t *plain) {
    UNROLLED
    for (size_t half = 0; half < 2; half++) {
        vec pairs[2][PANEL_VECS];
        decode_half(coded, half, table, pairs);
        UNROLLED
        for (size_t i = 0; i < 2; i++)
            vec_store_or_stream(plain + (2 * half + i) * PAIR_BYTES, pairs[i], PANEL_VECS, false);
    }
}

static void decode(const uint8_t *coded, size_t groups, const uint8_t *table, uint8_t *plain) {
    vec whole = vec_load_table(table);
    for (size_t group = 0; group < groups; group++)
        decode_group(coded + group * CODED_GROUP_BYTES, whole, plain + group * PLAIN_GROUP_BYTES);
}

/* These are constants wherever a kernel is inlined. */
typedef struct product_shape {
    size_t width; /* vectors of rows */
    size_t tokens;
    bool is_paired;
} product_shape;

ALWAYS_INLINE vec input_at(const uint8_t *x, size_t token, size_t word, product_shape shape) {
    return vec_load_repeated_u32(x + token * token_group_bytes(shape.is_paired) + 4 * word, VEC_BYTES / 4);
}

/* Adds the products of one pair of columns to sums[token][vector]. `x` is the group's inputs. */
ALWAYS_INLINE void add_pair(const vec *weights, const uint8_t *x, size_t pair, vec *sums,
                            product_shape shape) {
#ifdef VEC_HAS_PAIR_PRODUCTS
    if (shape.is_paired) {
        UNROLLED
        for (size_t token = 0; token < shape.tokens; token++, sums += shape.width) {
            vec inputs = input_at(x, token, pair, shape);
            UNROLLED
            for (size_t i = 0; i < shape.width; i++)
                sums[i] = vec_add_pair_products_bf16(sums[i], weights[i], inputs);
        }
        return;
    }
#endif
    UNROLLED
    for (size_t column = 0; column < 2; column++) {
        vec singles[BAND_VECS];
        UNROLLED
        for (size_t i = 0; i < shape.width; i++)
            singles[i] =
                column ? vec_and(weights[i], vec_splat_u32(0xFFFF0000)) : vec_shift_left_u32(weights[i], 16);
        UNROLLED
        for (size_t token = 0; token < shape.tokens; token++) {
            vec input = input_at(x, token, 2 * pair + column, shape);
            UNROLLED
            for (size_t i = 0; i < shape.width; i++)
                sums[token * shape.width + i] =
                    vec_add_product_f32(sums[token * shape.width + i], singles[i], input);
        }
    }
}

/* Few sums would each wait for their last addition, so they are kept in as many chains as registers allow. */
ALWAYS_INLINE size_t chains_for(product_shape shape) {
    enum { SPARE_REGISTERS = VEC_BYTES == 64 ? 12 : 6 };
    size_t sums = shape.width * shape.tokens;
    return sums * MOST_CHAINS <= SPARE_REGISTERS ? MOST_CHAINS : sums * 2 <= SPARE_REGISTERS ? 2 : 1;
}

typedef struct panel_sums {
    vec chains[MOST_CHAINS][BLOCK_TOKENS * PANEL_VECS];
} panel_sums;

ALWAYS_INLINE void add_plain_group(const uint8_t *plain, const uint8_t *x, panel_sums *sums,
                                   product_shape shape) {
    UNROLLED
    for (size_t pair = 0; pair < GROUP_PAIRS; pair++) {
        vec weights[PANEL_VECS];
        UNROLLED
        for (size_t i = 0; i < PANEL_VECS; i++)
            weights[i] = vec_load(plain + pair * PAIR_BYTES + i * VEC_BYTES);
        add_pair(weights, x, pair, sums->chains[pair % chains_for(shape)], shape);
    }
}

ALWAYS_INLINE void add_coded_group(const uint8_t *coded, vec table, const uint8_t *x, panel_sums *sums,
                                   product_shape shape) {
    UNROLLED
    for (size_t half = 0; half < 2; half++) {
        vec pairs[2][PANEL_VECS];
        decode_half(coded, half, table, pairs);
        UNROLLED
        for (size_t i = 0; i < 2; i++)
            add_pair(pairs[i], x, 2 * half + i, sums->chains[(2 * half + i) % chains_for(shape)], shape);
    }
}

ALWAYS_INLINE void fetch_group_ahead(const uint8_t *group, int64_t size) {
    UNROLLED
    for (int64_t line = 0; line < size; line += CACHE_LINE)
        fetch_ahead(group, WEIGHTS_AHEAD + line);
}

/* A group with exceptions is mended in memory. Mending its sums afterwards would lose infinities and
 * accuracy. */
ALWAYS_INLINE void add_coded_panel(panel_reader panel, size_t groups, const uint8_t *x, panel_sums *sums,
                                   product_shape shape) {
    vec table = vec_load_table(panel.table);
    size_t x_step = shape.tokens * token_group_bytes(shape.is_paired);
    const uint8_t *coded = panel.groups;
    for (size_t group = 0;; group++, coded += CODED_GROUP_BYTES, x += x_step) {
        size_t clean_end = panel.exception_count ? exception_place(*panel.exceptions) / GROUP_VALUES : groups;
        for (; group < clean_end; group++, coded += CODED_GROUP_BYTES, x += x_step) {
            fetch_group_ahead(coded, CODED_GROUP_BYTES);
            add_coded_group(coded, table, x, sums, shape);
        }
        if (group == groups)
            return;
        _Alignas(CACHE_LINE) uint8_t plain[PLAIN_GROUP_BYTES];
        fetch_group_ahead(coded, CODED_GROUP_BYTES);
        decode_group(coded, table, plain);
        apply_exceptions(&panel, group, group + 1, plain);
        add_plain_group(plain, x, sums, shape);
    }
}

ALWAYS_INLINE void panel_product(panel_reader panel, size_t groups, const uint8_t *x, float *out,
                                 product_shape shape) {
    panel_sums sums;
    UNROLLED
    for (size_t chain = 0; chain < chains_for(shape); chain++) {
        UNROLLED
        for (size_t i = 0; i < shape.tokens * PANEL_VECS; i++)
            sums.chains[chain][i] = vec_zero();
    }
    if (panel.table)
        add_coded_panel(panel, groups, x, &sums, shape);
    else
        for (size_t group = 0; group < groups; group++) {
            const uint8_t *plain = panel.groups + group * PLAIN_GROUP_BYTES;
            fetch_group_ahead(plain, PLAIN_GROUP_BYTES);
            add_plain_group(plain, x + group * shape.tokens * token_group_bytes(shape.is_paired), &sums,
                            shape);
        }
    UNROLLED
    for (size_t i = 0; i < shape.tokens * PANEL_VECS; i++) {
        vec sum = sums.chains[0][i];
        UNROLLED
        for (size_t chain = 1; chain < chains_for(shape); chain++)
            sum = vec_plus_f32(sum, sums.chains[chain][i]);
        vec_store((uint8_t *)out + i * VEC_BYTES, sum);
    }
}

ALWAYS_INLINE void tile_product(const tile *weights, const uint8_t *x, float *out, product_shape shape) {
    enum { PANEL_STRIDE = TILE_GROUPS / BAND_PANELS * PLAIN_GROUP_BYTES };
    vec sums[BLOCK_TOKENS * BAND_VECS];
    UNROLLED
    for (size_t token = 0; token < shape.tokens; token++) {
        UNROLLED
        for (size_t i = token * BAND_VECS; i < (token + 1) * BAND_VECS; i++)
            sums[i] = weights->is_first ? vec_zero() : vec_load((const uint8_t *)out + i * VEC_BYTES);
    }
    const uint8_t *plain = weights->plain;
    for (size_t group = 0; group < weights->groups; group++) {
        UNROLLED
        for (size_t panel = 0; panel < BAND_PANELS; panel++)
            __builtin_prefetch((const void *)(weights->upcoming[panel] + group * weights->upcoming_step), 0,
                               2);
        UNROLLED
        for (size_t pair = 0; pair < GROUP_PAIRS; pair++, plain += PAIR_BYTES) {
            vec pairs[BAND_VECS];
            UNROLLED
            for (size_t i = 0; i < BAND_VECS; i++)
                pairs[i] = vec_load(plain + i / PANEL_VECS * PANEL_STRIDE + i % PANEL_VECS * VEC_BYTES);
            add_pair(pairs, x, pair, sums, shape);
        }
        x += shape.tokens * token_group_bytes(shape.is_paired);
    }
    UNROLLED
    for (size_t token = 0; token < shape.tokens; token++)
        vec_store_or_stream((uint8_t *)out + token * BAND_VECS * VEC_BYTES, sums + token * BAND_VECS,
                            BAND_VECS, false);
}

/* Calls an inlined product with its shape as a constant last argument. */
#define WITH_TOKENS(count, width, is_paired, product, ...)                                                   \
    ((count) == 1   ? product(__VA_ARGS__, (product_shape){width, 1, is_paired})                             \
     : (count) == 2 ? product(__VA_ARGS__, (product_shape){width, 2, is_paired})                             \
     : (count) == 3 ? product(__VA_ARGS__, (product_shape){width, 3, is_paired})                             \
     : (count) == 4 ? product(__VA_ARGS__, (product_shape){width, 4, is_paired})                             \
     : (count) == 5 ? product(__VA_ARGS__, (product_shape){width, 5, is_paired})                             \
                    : product(__VA_ARGS__, (product_shape){width, BLOCK_TOKENS, is_paired}))
#ifdef VEC_HAS_PAIR_PRODUCTS
#define WITH_SHAPE(x, width, ...)                                                                            \
    ((x).is_paired ? WITH_TOKENS((x).tokens, width, true, __VA_ARGS__)                                       \
                   : WITH_TOKENS((x).tokens, width, false, __VA_ARGS__))
#else
#define WITH_SHAPE(x, width, ...) WITH_TOKENS((x).tokens, width, false, __VA_ARGS__)
#endif

static void multiply_panel(panel_reader panel, size_t groups, token_block x, float *sums) {
    WITH_SHAPE(x, PANEL_VECS, panel_product, panel, groups, x.values, sums);
}

static void multiply_tile(const tile *weights, token_block x, float *sums) {
    WITH_SHAPE(x, BAND_VECS, tile_product, weights, x.values, sums);
}

const packed_kernels ISA_NAME(hansa_packed_kernels) = {BAND_PANELS, takes_pairs,    encode,
                                                       decode,      multiply_panel, multiply_tile};
