#include "runtime/isa.h"

#include "os/threads.h"
#include "simd/lane_tables.h"

#include <hansa/context.h>

#include <stdlib.h>
#include <strings.h>

static os_once detected = OS_ONCE_INIT;
static bool available[ISA_COUNT];
static isa_level chosen;

#ifdef HANSA_HAVE_AVX2
#include <cpuid.h>

/* Clang 14's builtin does not know this one. */
static bool has_f16c(void) {
    unsigned registers[4];
    return __get_cpuid(1, &registers[0], &registers[1], &registers[2], &registers[3]) &&
           registers[2] & bit_F16C;
}
#endif

static void detect(void) {
    available[ISA_SCALAR] = true;
#ifdef HANSA_HAVE_AVX2
    /* The builtin also checks that the operating system saves the wide registers. */
    __builtin_cpu_init();
    available[ISA_AVX2] = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                          __builtin_cpu_supports("fma") && __builtin_cpu_supports("popcnt") && has_f16c();
    available[ISA_AVX512] = available[ISA_AVX2] && __builtin_cpu_supports("avx512bw") &&
                            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                            __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
                            __builtin_cpu_supports("gfni");
#endif
#ifdef HANSA_HAVE_NEON
    available[ISA_NEON] = true;
#endif
    hansa_lane_tables_fill();

    const char *cap = getenv("HANSA_ISA");
    for (isa_level level = ISA_SCALAR; level < ISA_COUNT; level++) {
        chosen = available[level] ? level : chosen;
        if (cap && strcasecmp(cap, hansa_isa_name(level)) == 0)
            break;
    }
}

isa_level hansa_isa_level(void) {
    os_run_once(&detected, detect);
    return chosen;
}

bool hansa_isa_is_available(isa_level level) {
    os_run_once(&detected, detect);
    return available[level];
}

const char *hansa_isa_name(isa_level level) {
    static const char *const names[ISA_COUNT] = {
        [ISA_SCALAR] = "scalar", [ISA_NEON] = "neon", [ISA_AVX2] = "avx2", [ISA_AVX512] = "avx512"};
    return names[level];
}

const char *hansa_isa(void) {
    return hansa_isa_name(hansa_isa_level());
}
