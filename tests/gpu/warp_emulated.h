/* The primitives of gpu/warp.h on the CPU, for tests. gpu/warp_cuda.h says what each does. */
#ifndef HANSA_TESTS_GPU_WARP_EMULATED_H
#define HANSA_TESTS_GPU_WARP_EMULATED_H

#include "lanes.h"

#define DEVICE static inline __attribute__((unused))

/* Only a GPU needs its arrays in registers. */
#undef UNROLLED
#define UNROLLED
#define NOT_UNROLLED

#define GPU_KERNEL(name, threads, least_blocks, job_type, shared_type, call)                                 \
    static void name(const void *argument, void *memory) {                                                   \
        const __typeof__(job_type) *job = argument;                                                          \
        __typeof__(shared_type) *shared = memory;                                                            \
        call;                                                                                                \
    }                                                                                                        \
    __attribute__((constructor)) static void add_##name(void) {                                              \
        add_kernel(                                                                                          \
            (emulated_kernel){__FILE__, #name, name, threads, sizeof(job_type), sizeof(shared_type)});       \
    }

DEVICE unsigned thread_number(void) {
    return running.thread;
}

DEVICE unsigned block_number(void) {
    return running.block;
}

DEVICE unsigned block_count(void) {
    return running.blocks;
}

/* ---- Between threads. The line tells apart lanes that wait in different places. ---- */

#define warp_barrier() meet(WARP_BARRIER, __LINE__, 0)
#define block_barrier() meet(BLOCK_BARRIER, __LINE__, 0)
#define block_any(condition) (meet(BLOCK_BARRIER, __LINE__, (bool)(condition))->block_sum != 0)
#define warp_ballot(condition) meet(WARP_EXCHANGE, __LINE__, (bool)(condition))->ballot
#define warp_sum(value) meet(WARP_EXCHANGE, __LINE__, value)->sum
#define warp_shuffle(value, lane) value_of_lane(meet(WARP_EXCHANGE, __LINE__, value), lane)
#define warp_uniform(value) value_of_all(meet(WARP_EXCHANGE, __LINE__, value))

DEVICE uint32_t value_of_all(const meeting *lanes) {
    if (lanes->values[thread_number() % WARP_LANES] != lanes->values[0])
        lane_fault("a uniform value differs between lanes");
    return lanes->values[0];
}

DEVICE uint32_t value_of_lane(const meeting *lanes, unsigned lane) {
    if (lane >= WARP_LANES)
        lane_fault("a shuffle names no lane");
    return lanes->values[lane];
}

DEVICE uint32_t warp_add_from_below(uint32_t value, unsigned distance) {
    unsigned lane = thread_number() % WARP_LANES;
    uint32_t below = warp_shuffle(value, (lane - distance) % WARP_LANES);
    return lane >= distance ? value + below : value;
}

DEVICE void atomic_add(uint32_t *target, uint32_t value) {
    __atomic_fetch_add(target, value, __ATOMIC_RELAXED);
}

DEVICE void atomic_or(uint32_t *target, uint32_t value) {
    __atomic_fetch_or(target, value, __ATOMIC_RELAXED);
}

DEVICE void atomic_max(uint32_t *target, uint32_t value) {
    if (value > __atomic_load_n(target, __ATOMIC_RELAXED))
        __atomic_store_n(target, value, __ATOMIC_RELAXED);
}

/* ---- Memory ---- */

DEVICE void *aligned_to(size_t size, const void *address) {
    if ((uintptr_t)address % size)
        lane_fault("an address is misaligned");
    return (void *)address;
}

DEVICE void assume_device_memory(const void *address) {
    if (is_shared_memory(address))
        lane_fault("shared memory is taken for device memory");
}

DEVICE uint32_t load2(const void *from) {
    return *(uint16_t *)aligned_to(2, from);
}

DEVICE uint32_t load4(const void *from) {
    return *(uint32_t *)aligned_to(4, from);
}

DEVICE uint64_t load8(const void *from) {
    return *(uint64_t *)aligned_to(8, from);
}

DEVICE vec16 load16(const void *from) {
    return *(vec16 *)aligned_to(16, from);
}

DEVICE void store2(void *to, uint32_t value) {
    *(uint16_t *)aligned_to(2, to) = (uint16_t)value;
}

DEVICE void store4(void *to, uint32_t value) {
    *(uint32_t *)aligned_to(4, to) = value;
}

DEVICE void store8(void *to, uint64_t value) {
    *(uint64_t *)aligned_to(8, to) = value;
}

DEVICE void store16(void *to, vec16 value) {
    *(vec16 *)aligned_to(16, to) = value;
}

/* It reads, so that the sanitizers check the address. */
DEVICE void prefetch(const void *address) {
    (void)*(const volatile uint8_t *)address;
}

/* The copy spoils its place at once, and arrives as late as it may. */
DEVICE void copy16_async(void *to, const void *from) {
    store16(to, (vec16){{0xDEAD0001, 0xDEAD0002, 0xDEAD0003, 0xDEAD0004}});
    start_copy(to, aligned_to(16, from));
}

DEVICE void await_copies(bool but_last_group) {
    for (pending_copy copy; take_due_copy(but_last_group, &copy);)
        store16(copy.to, load16(copy.from));
}

/* ---- Bits ---- */

DEVICE unsigned count_ones(uint32_t word) {
    return (unsigned)__builtin_popcount(word);
}

DEVICE unsigned count_leading_zeros(uint32_t word) {
    return 32 - bit_length(word);
}

DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
    uint64_t pair = (uint64_t)high << 32 | low;
    uint32_t result = 0;
    if (selector & 0x8888)
        lane_fault("a selector names no byte");
    for (unsigned i = 0; i < 4; i++)
        result |= (uint32_t)(uint8_t)(pair >> (selector >> 4 * i & 7) * 8) << 8 * i;
    return result;
}

DEVICE uint32_t shift_pair_right(uint32_t low, uint32_t high, unsigned count) {
    return (uint32_t)(((uint64_t)high << 32 | low) >> count % 32);
}

DEVICE uint32_t add_weighted_bytes_to(uint32_t sum, uint32_t bytes, uint64_t weights) {
    for (unsigned i = 0; i < 4; i++)
        sum += (bytes >> 8 * i & 0xFF) * (uint32_t)(weights >> 16 * i & 0xFFFF);
    return sum;
}

DEVICE uint32_t add_bytes_to(uint32_t sum, uint32_t bytes) {
    return add_weighted_bytes_to(sum, bytes, 0x0001000100010001U);
}

DEVICE uint64_t high_product(uint64_t a, uint64_t b) {
    return (uint64_t)((__uint128_t)a * b >> 64);
}

#endif
