/* Between the layers of blocks and a byte for each code. A vector holds 32 consecutive codes. */
#include "blocks/kernels_simd.h"

ALWAYS_INLINE void put_codes(uint8_t *codes, vec bits, bool adds) {
    vec_store(codes, adds ? vec_or(bits, vec_load(codes)) : bits);
}

ALWAYS_INLINE void unpack_long_runs(const uint8_t *blocks, block_row row, code_layer layer, bool adds,
                                    uint8_t *codes, unsigned bits) {
    vec mask = vec_splat_u8((1U << bits) - 1);
    for (size_t block = 0; block < row.count; block++, blocks += row.size) {
        for (size_t start = 0; start < row.length * bits / 8;
             start += layer.run, codes += layer.run * 8 / bits) {
            for (size_t at = 0; at < layer.run; at += VEC_BYTES) {
                vec bytes = vec_load(blocks + start + at);
                UNROLLED
                for (unsigned i = 0; i < 8 / bits; i++)
                    put_codes(
                        codes + at + (size_t)i * layer.run,
                        vec_shift_left_u16(vec_and(vec_shift_right_u16(bytes, i * bits), mask), layer.place),
                        adds);
            }
        }
    }
}

ALWAYS_INLINE void pack_long_runs(const uint8_t *codes, block_row row, code_layer layer, uint8_t *blocks,
                                  unsigned bits) {
    vec mask = vec_splat_u8((1U << bits) - 1);
    for (size_t block = 0; block < row.count; block++, blocks += row.size) {
        for (size_t start = 0; start < row.length * bits / 8;
             start += layer.run, codes += layer.run * 8 / bits) {
            for (size_t at = 0; at < layer.run; at += VEC_BYTES) {
                vec bytes = vec_zero();
                UNROLLED
                for (unsigned i = 0; i < 8 / bits; i++) {
                    vec part = vec_shift_right_u16(vec_load(codes + at + (size_t)i * layer.run), layer.place);
                    bytes = vec_or(bytes, vec_shift_left_u16(vec_and(part, mask), i * bits));
                }
                vec_store(blocks + start + at, bytes);
            }
        }
    }
}

/* The bytes of 32 codes, in a layer whose runs are shorter than a vector. */
ALWAYS_INLINE vec unpack_short_runs(const uint8_t *bytes, unsigned place, unsigned bits) {
    static const uint64_t spread[] = {0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303};
    static const uint64_t high_half[] = {0, 0, UINT64_MAX, UINT64_MAX};
    if (bits == 4) {
        vec both = vec_load_table(bytes);
        both =
            vec_select_by_top_bit(vec_load((const uint8_t *)high_half), both, vec_shift_right_u16(both, 4));
        return vec_shift_left_u16(vec_and(both, vec_splat_u8(15)), place);
    }
    vec own_bit = vec_splat_u64(0x8040201008040201U);
    vec copies = vec_lookup(vec_splat_u32((uint32_t)load_le(bytes, 4)), vec_load((const uint8_t *)spread));
    return vec_and(vec_equal(vec_and(copies, own_bit), own_bit, 1), vec_splat_u8(1U << place));
}

ALWAYS_INLINE void pack_short_runs(const uint8_t *codes, unsigned place, uint8_t *bytes, unsigned bits) {
    if (bits == 4) {
        vec low = vec_and(vec_shift_right_u16(vec_load_table(codes), place), vec_splat_u8(15));
        vec high =
            vec_and(vec_shift_left_u16(vec_load_table(codes + HALF_BYTES), 4 - place), vec_splat_u8(0xF0));
        vec_store_low_half(bytes, vec_or(low, high));
    } else {
        store_le(bytes, vec_top_bits(vec_shift_left_u16(vec_load(codes), 7 - place)), 4);
    }
}

ALWAYS_INLINE void unpack_bits(const uint8_t *blocks, block_row row, code_layer layer, bool adds,
                               uint8_t *codes, unsigned bits) {
    if (layer.run >= VEC_BYTES) {
        unpack_long_runs(blocks, row, layer, adds, codes, bits);
        return;
    }
    for (size_t at = 0; at < row.length; at += VEC_BYTES)
        for (size_t block = 0; block < row.count; block++)
            put_codes(codes + block * row.length + at,
                      unpack_short_runs(blocks + block * row.size + at * bits / 8, layer.place, bits), adds);
}

ALWAYS_INLINE void pack_bits(const uint8_t *codes, block_row row, code_layer layer, uint8_t *blocks,
                             unsigned bits) {
    if (layer.run >= VEC_BYTES) {
        pack_long_runs(codes, row, layer, blocks, bits);
        return;
    }
    for (size_t at = 0; at < row.length; at += VEC_BYTES)
        for (size_t block = 0; block < row.count; block++)
            pack_short_runs(codes + block * row.length + at, layer.place,
                            blocks + block * row.size + at * bits / 8, bits);
}

static void unpack(const uint8_t *blocks, block_row row, code_layer layer, bool adds, uint8_t *codes) {
    if (adds)
        WITH_CONSTANT_WIDTH(layer.bits, unpack_bits, blocks + layer.offset, row, layer, true, codes);
    else
        WITH_CONSTANT_WIDTH(layer.bits, unpack_bits, blocks + layer.offset, row, layer, false, codes);
}

static void pack(const uint8_t *codes, block_row row, code_layer layer, uint8_t *blocks) {
    WITH_CONSTANT_WIDTH(layer.bits, pack_bits, codes, row, layer, blocks + layer.offset);
}

/* Every byte becomes the largest of its half. */
ALWAYS_INLINE vec largest_of_halves(vec value) {
    static const uint8_t places[HALF_BYTES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    UNROLLED
    for (unsigned step = 1; step < HALF_BYTES; step *= 2)
        value = vec_max_u8(value, vec_lookup(value, vec_xor(vec_load_table(places), vec_splat_u8(step))));
    return value;
}

/* A sub-block to each half. */
ALWAYS_INLINE void find_peaks_of(const uint8_t *codes, size_t count, uint8_t zero, uint8_t *places,
                                 size_t length) {
    for (size_t sub = 0; sub < count; sub += 2, codes += 2 * length) {
        const uint8_t *end = codes + length - HALF_BYTES;
        vec first = vec_absolute_i8(vec_sub_u8(vec_load_halves(codes, codes + length), vec_splat_u8(zero)));
        vec last = vec_absolute_i8(vec_sub_u8(vec_load_halves(end, end + length), vec_splat_u8(zero)));
        vec largest = largest_of_halves(vec_max_u8(first, last));
        uint32_t in_first = vec_top_bits(vec_equal(first, largest, 1));
        uint32_t in_last = length > HALF_BYTES ? vec_top_bits(vec_equal(last, largest, 1)) : 0;
        places[sub] = (uint8_t)__builtin_ctz((in_first & 0xFFFF) | in_last << 16);
        places[sub + 1] = (uint8_t)__builtin_ctz(in_first >> 16 | (in_last & 0xFFFF0000));
    }
}

static void find_peaks(const uint8_t *codes, size_t count, size_t sub_length, uint8_t zero, uint8_t *places) {
    if (sub_length == HALF_BYTES)
        find_peaks_of(codes, count, zero, places, HALF_BYTES);
    else
        find_peaks_of(codes, count, zero, places, VEC_BYTES);
}

const block_kernels ISA_NAME(hansa_block_kernels) = {unpack, pack, find_peaks, ISA_NAME(hansa_nibbles_encode),
                                                     ISA_NAME(hansa_nibbles_decode)};
