#include "codec/kernels_simd.h"

void ISA_NAME(hansa_copy_past_cache)(uint8_t *to, const uint8_t *from, size_t size) {
    size_t at = min_u64(size, -(uintptr_t)to % CACHE_LINE);
    memcpy(to, from, at);
    for (; at + CACHE_LINE <= size; at += CACHE_LINE)
        stream_lines(to + at, from + at, CACHE_LINE);
    memcpy(to + at, from + at, size - at);
}

const codec_kernels ISA_NAME(hansa_codec_kernels) = {
    ISA_NAME(hansa_split),        ISA_NAME(hansa_join),
    ISA_NAME(hansa_translate),    ISA_NAME(hansa_encode_tier),
    ISA_NAME(hansa_decode_tier),  ISA_NAME(hansa_encode_usual),
    ISA_NAME(hansa_decode_usual), ISA_NAME(hansa_copy_past_cache),
};
