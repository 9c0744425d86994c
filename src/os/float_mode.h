/* Arithmetic that the caller's rounding, flushing and traps cannot change. */
#ifndef HANSA_OS_FLOAT_MODE_H
#define HANSA_OS_FLOAT_MODE_H

#include <fenv.h>

typedef struct os_float_mode {
    fenv_t environment;
    unsigned vector_control; /* MinGW-w64 10's fesetenv() leaves that register as it is */
} os_float_mode;

static inline void os_use_default_floats(os_float_mode *callers) {
#ifdef _WIN32
    enum { DEFAULT_CONTROL = 0x1F80 };
    callers->vector_control = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(DEFAULT_CONTROL);
#endif
    fegetenv(&callers->environment);
    fesetenv(FE_DFL_ENV);
}

static inline void os_restore_floats(const os_float_mode *callers) {
    fesetenv(&callers->environment);
#ifdef _WIN32
    __builtin_ia32_ldmxcsr(callers->vector_control);
#endif
}

#endif
