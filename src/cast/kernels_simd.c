#include "cast/steps.h"
#include "simd/vector.h"

extern const wide_steps ISA_NAME(hansa_cast_wide_steps);
extern const encode_steps ISA_NAME(hansa_cast_encode_steps);
extern const decode_steps ISA_NAME(hansa_cast_decode_steps);
extern const hifloat8_steps ISA_NAME(hansa_cast_hifloat8_steps);
extern const plain_steps ISA_NAME(hansa_cast_plain_steps);

static uint64_t enter_default_mode(void) {
    return vec_enter_default_float_mode();
}

static void restore_mode(uint64_t mode) {
    vec_restore_float_mode(mode);
}

const cast_kernels ISA_NAME(hansa_cast_kernels) = {&ISA_NAME(hansa_cast_wide_steps),
                                                   &ISA_NAME(hansa_cast_encode_steps),
                                                   &ISA_NAME(hansa_cast_decode_steps),
                                                   &ISA_NAME(hansa_cast_hifloat8_steps),
                                                   &ISA_NAME(hansa_cast_plain_steps),
                                                   enter_default_mode,
                                                   restore_mode};
