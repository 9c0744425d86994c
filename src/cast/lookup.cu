/* Casts on a GPU. A thread's unit is one vector of wide values, which have `wide` bits each, and their codes,
 * which have `narrow` bits. Both are constants. */
#include "cast/gpu_kernels.h"
#include "gpu/warp.h"

enum { VECTOR_BITS = 8 * sizeof(vec16) };

/* Both are for 2, 4 or 8 bytes. */
DEVICE uint64_t load_codes(const uint8_t *from, size_t size) {
    return size == 8 ? load8(from) : size == 4 ? load4(from) : load2(from);
}

DEVICE void store_codes(uint8_t *to, uint64_t codes, size_t size) {
    if (size == 8)
        store8(to, codes);
    else if (size == 4)
        store4(to, (uint32_t)codes);
    else
        store2(to, (uint32_t)codes);
}

/* One thread takes the values that fill no vector. */
DEVICE bool takes_leftovers(size_t leftovers) {
    return leftovers && !block_number() && !thread_number();
}

/* ---- To a narrow float ---- */

/* The top half, with its lowest bit set if anything was cut off. No narrow float has more than four bits of
 * mantissa, so that bit lies below the one that decides the rounding, and still breaks ties. */
DEVICE uint32_t sticky_bfloat16(uint32_t value) {
    return (value | ((value & 0xFFFF) + 0xFFFF)) >> 16;
}

DEVICE uint64_t narrow_vector(const uint8_t *table, vec16 values, unsigned wide, unsigned narrow) {
    uint32_t codes[2] = {0, 0};
    UNROLLED
    for (unsigned i = 0; i < VECTOR_BITS / wide; i++) {
        uint32_t word = values.words[i * wide / 32];
        uint32_t index = wide == 32 ? sticky_bfloat16(word) : i % 2 ? word >> 16 : word & 0xFFFF;
        codes[i * narrow / 32] += (uint32_t)table[index] << i * narrow % 32;
    }
    return join_words(codes[0], codes[1]);
}

DEVICE void narrow_leftovers(const cast_job *job, const uint8_t *table, size_t first, unsigned wide,
                             unsigned narrow) {
    uint64_t codes = 0;
    for (size_t i = first; i < job->count; i++) {
        const uint8_t *value = job->in + i * wide / 8;
        codes |= (uint64_t)table[wide == 32 ? sticky_bfloat16(load4(value)) : load2(value)]
                 << (i - first) * narrow;
    }
    for (size_t at = first * narrow / 8; at < divide_up(job->count * narrow, 8); at++, codes >>= 8)
        job->out[at] = (uint8_t)codes;
}

/* The table takes long to copy, so there are only as many blocks as run at once. */
DEVICE void narrow_values(const cast_job *job, narrow_memory *shared, unsigned wide, unsigned narrow) {
    const size_t unit = VECTOR_BITS / wide;
    const size_t codes_size = unit * narrow / 8;
    const size_t turn = (size_t)NARROW_THREADS * NARROW_LOADS;
    const uint8_t *table = (const uint8_t *)shared->table;
    size_t vectors = job->count / unit;
    for (size_t i = thread_number(); i < COUNT_OF(shared->table); i += NARROW_THREADS)
        copy16_async(&shared->table[i], job->table + i * sizeof(vec16));
    group_copies();
    await_copies(false);
    block_barrier();
    size_t first = block_number() * turn + thread_number();
    for (; first + turn - NARROW_THREADS < vectors; first += block_count() * turn) {
        vec16 values[NARROW_LOADS];
        UNROLLED
        for (size_t i = 0; i < NARROW_LOADS; i++)
            values[i] = load16(job->in + (first + i * NARROW_THREADS) * sizeof(vec16));
        UNROLLED
        for (size_t i = 0; i < NARROW_LOADS; i++)
            store_codes(job->out + (first + i * NARROW_THREADS) * codes_size,
                        narrow_vector(table, values[i], wide, narrow), codes_size);
    }
    for (; first < vectors; first += NARROW_THREADS)
        store_codes(job->out + first * codes_size,
                    narrow_vector(table, load16(job->in + first * sizeof(vec16)), wide, narrow), codes_size);
    if (takes_leftovers(job->count % unit))
        narrow_leftovers(job, table, vectors * unit, wide, narrow);
}

GPU_KERNEL(hansa_cast_16_to_8, NARROW_THREADS, 3, cast_job, narrow_memory, narrow_values(job, shared, 16, 8))
GPU_KERNEL(hansa_cast_16_to_4, NARROW_THREADS, 3, cast_job, narrow_memory, narrow_values(job, shared, 16, 4))
GPU_KERNEL(hansa_cast_32_to_8, NARROW_THREADS, 3, cast_job, narrow_memory, narrow_values(job, shared, 32, 8))
GPU_KERNEL(hansa_cast_32_to_4, NARROW_THREADS, 3, cast_job, narrow_memory, narrow_values(job, shared, 32, 4))

/* ---- From a narrow float ---- */

DEVICE vec16 widen_codes(const uint8_t *table, uint64_t codes, unsigned wide, unsigned narrow) {
    const size_t entry_size = wide / narrow;
    vec16 values = {{0}};
    UNROLLED
    for (size_t i = 0; i < sizeof(vec16) / entry_size; i++) {
        size_t byte = byte_of((uint32_t)(codes >> i / 4 * 32), (unsigned)i % 4);
        uint64_t entry = load_codes(table + byte * entry_size, entry_size);
        values.words[i * entry_size / 4] += (uint32_t)entry << i * entry_size % 4 * 8;
        if (entry_size == 8)
            values.words[2 * i + 1] = (uint32_t)(entry >> 32);
    }
    return values;
}

DEVICE void widen_values(const cast_job *job, widen_memory *shared, unsigned wide, unsigned narrow) {
    const size_t unit = VECTOR_BITS / wide;
    const size_t codes_size = unit * narrow / 8;
    const size_t entry_size = wide / narrow;
    const uint8_t *table = (const uint8_t *)shared->table;
    size_t vectors = job->count / unit;
    size_t first = (size_t)block_number() * WIDEN_THREADS * WIDEN_LOADS + thread_number();
    uint64_t codes[WIDEN_LOADS];
    UNROLLED
    for (size_t i = 0; i < WIDEN_LOADS; i++) {
        size_t vector = first + i * WIDEN_THREADS;
        codes[i] = vector < vectors ? load_codes(job->in + vector * codes_size, codes_size) : 0;
    }
    if (thread_number() < 256 * entry_size / sizeof(vec16))
        store16(&shared->table[thread_number()], load16(job->table + thread_number() * sizeof(vec16)));
    block_barrier();
    UNROLLED
    for (size_t i = 0; i < WIDEN_LOADS; i++) {
        size_t vector = first + i * WIDEN_THREADS;
        if (vector < vectors)
            store16(job->out + vector * sizeof(vec16), widen_codes(table, codes[i], wide, narrow));
    }
    if (takes_leftovers(job->count % unit))
        for (size_t at = vectors * sizeof(vec16); at < job->count * wide / 8; at++)
            job->out[at] = table[job->in[at / entry_size] * entry_size + at % entry_size];
}

GPU_KERNEL(hansa_cast_8_to_16, WIDEN_THREADS, 6, cast_job, widen_memory, widen_values(job, shared, 16, 8))
GPU_KERNEL(hansa_cast_4_to_16, WIDEN_THREADS, 6, cast_job, widen_memory, widen_values(job, shared, 16, 4))
GPU_KERNEL(hansa_cast_8_to_32, WIDEN_THREADS, 6, cast_job, widen_memory, widen_values(job, shared, 32, 8))
GPU_KERNEL(hansa_cast_4_to_32, WIDEN_THREADS, 6, cast_job, widen_memory, widen_values(job, shared, 32, 4))
