/* Ends a series of stores past the cache. */
#ifndef HANSA_SIMD_FENCE_H
#define HANSA_SIMD_FENCE_H

/* Until a thread has called this, others may not see what it stored with vec_stream(). */
static inline void stream_fence(void) {
#ifdef __SSE__
    __builtin_ia32_sfence();
#endif
}

#endif
