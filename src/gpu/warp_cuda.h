/* The primitives of gpu/warp.h on NVIDIA's GPUs, from compute capability 8.0. */
#ifndef HANSA_GPU_WARP_CUDA_H
#define HANSA_GPU_WARP_CUDA_H

#define DEVICE static __device__ __forceinline__

/* For a loop that seldom runs, and would otherwise claim the registers. */
#define NOT_UNROLLED _Pragma("unroll 1")

/* Defines a kernel that runs `call`, which may use the pointers `job` and `shared`. The compiler leaves
 * registers for `least_blocks` on each multiprocessor. Shared memory starts with any content. */
#define GPU_KERNEL(name, threads, least_blocks, job_type, shared_type, call)                                 \
    extern "C" __global__ void __launch_bounds__(threads, least_blocks)                                      \
        name(const __grid_constant__ job_type argument) {                                                    \
        extern __shared__ vec16 shared_memory[];                                                             \
        const job_type *job = &argument;                                                                     \
        shared_type *shared = (shared_type *)shared_memory;                                                  \
        call;                                                                                                \
    }

#define ALL_LANES 0xFFFFFFFFU

/* ---- Where a thread is ---- */

DEVICE unsigned thread_number(void) {
    return threadIdx.x;
}

DEVICE unsigned block_number(void) {
    return blockIdx.x;
}

DEVICE unsigned block_count(void) {
    return gridDim.x;
}

/* ---- Between threads. Only the barriers and block_any() order memory. ---- */

DEVICE void warp_barrier(void) {
    __syncwarp();
}

DEVICE void block_barrier(void) {
    __syncthreads();
}

DEVICE bool block_any(bool condition) {
    return __syncthreads_or(condition);
}

/* Bit i is lane i's condition. */
DEVICE uint32_t warp_ballot(bool condition) {
    return __ballot_sync(ALL_LANES, condition);
}

/* The value of another lane. */
DEVICE uint32_t warp_shuffle(uint32_t value, unsigned lane) {
    return __shfl_sync(ALL_LANES, value, (int)lane);
}

/* For a value that all lanes share. Told so, the compiler branches on it freely and keeps it in one
 * register. */
DEVICE uint32_t warp_uniform(uint32_t value) {
    return __shfl_sync(ALL_LANES, value, 0);
}

/* Adds the value of the lane so far below this one, if there is such a lane. The shuffle itself tells
 * that. */
DEVICE uint32_t warp_add_from_below(uint32_t value, unsigned distance) {
    asm volatile("{ .reg .u32 below; .reg .pred exists;"
                 "  shfl.sync.up.b32 below|exists, %0, %1, 0, 0xFFFFFFFF;"
                 "  @exists add.u32 %0, %0, below; }"
                 : "+r"(value)
                 : "r"(distance));
    return value;
}

DEVICE uint32_t warp_sum(uint32_t value) {
    return __reduce_add_sync(ALL_LANES, value);
}

DEVICE void atomic_add(uint32_t *target, uint32_t value) {
    atomicAdd(target, value);
}

DEVICE void atomic_or(uint32_t *target, uint32_t value) {
    atomicOr(target, value);
}

DEVICE void atomic_max(uint32_t *target, uint32_t value) {
    atomicMax(target, value);
}

/* ---- Memory. An address is aligned to the size that is moved. ---- */

/* For a pointer that was itself loaded from memory. Told so, the compiler uses cheaper loads and stores. */
DEVICE void assume_device_memory(const void *address) {
    __builtin_assume(__isGlobal(address));
}

DEVICE uint32_t load2(const void *from) {
    return *(const uint16_t *)from;
}

DEVICE uint32_t load4(const void *from) {
    return *(const uint32_t *)from;
}

DEVICE uint64_t load8(const void *from) {
    return *(const uint64_t *)from;
}

DEVICE vec16 load16(const void *from) {
    uint4 value = *(const uint4 *)from;
    return vec16{{value.x, value.y, value.z, value.w}};
}

DEVICE void store2(void *to, uint32_t value) {
    *(uint16_t *)to = (uint16_t)value;
}

DEVICE void store4(void *to, uint32_t value) {
    *(uint32_t *)to = value;
}

DEVICE void store8(void *to, uint64_t value) {
    *(uint64_t *)to = value;
}

DEVICE void store16(void *to, vec16 value) {
    *(uint4 *)to = make_uint4(value.words[0], value.words[1], value.words[2], value.words[3]);
}

/* Starts to bring the device memory around an address into the second-level cache. */
DEVICE void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/* Starts a copy of 16 bytes from device memory to shared memory. */
DEVICE void copy16_async(void *to, const void *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((unsigned)__cvta_generic_to_shared(to)),
                 "l"(from)
                 : "memory");
}

/* Makes a group of the copies that this thread has started since the last group. */
DEVICE void group_copies(void) {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Waits for this thread's groups. Other threads see the bytes after a barrier. */
DEVICE void await_copies(bool but_last_group) {
    if (but_last_group)
        asm volatile("cp.async.wait_group 1;" ::: "memory");
    else
        asm volatile("cp.async.wait_group 0;" ::: "memory");
}

/* ---- Bits ---- */

DEVICE unsigned count_ones(uint32_t word) {
    return (unsigned)__popc(word);
}

DEVICE unsigned count_leading_zeros(uint32_t word) {
    return (unsigned)__clz((int)word);
}

/* Each of the selector's low four nibbles, which must be below 8, picks a byte of the pair. */
DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
    uint32_t result;
    /* __byte_perm() would spend an instruction on masking the selector. */
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
    return result;
}

/* The low word of the pair after a shift, which counts modulo 32. */
DEVICE uint32_t shift_pair_right(uint32_t low, uint32_t high, unsigned count) {
    return __funnelshift_r(low, high, count);
}

DEVICE uint32_t add_bytes_to(uint32_t sum, uint32_t bytes) {
    return __dp4a(bytes, 0x01010101U, sum);
}

/* Adds each byte times its weight. The weights have 16 bits each. */
DEVICE uint32_t add_weighted_bytes_to(uint32_t sum, uint32_t bytes, uint64_t weights) {
    return __dp2a_hi((uint32_t)(weights >> 32), bytes, __dp2a_lo((uint32_t)weights, bytes, sum));
}

DEVICE uint64_t high_product(uint64_t a, uint64_t b) {
    return __umul64hi(a, b);
}

#endif
