#include "support.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#ifndef _WIN32
#include <sys/mman.h>
#endif

static uint64_t random_state;

int reseed(void **state) {
    (void)state;
    const char *seed = getenv("HANSA_TEST_SEED");
    random_state = seed ? strtoull(seed, NULL, 10) : 1;
    print_message("HANSA_TEST_SEED=%" PRIu64 "\n", random_state);
    return 0;
}

uint64_t random_bits(void) {
    uint64_t bits = random_state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93U;
    bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93U;
    return bits ^ bits >> 32;
}

size_t random_below(size_t limit) {
    return random_bits() % limit;
}

void random_fill(uint8_t *out, size_t size) {
    for (size_t i = 0; i < size; i++)
        out[i] = (uint8_t)random_bits();
}

static double random_bell(void) {
    double sum = -3;
    for (int i = 0; i < 6; i++)
        sum += ldexp((double)(random_bits() >> 11), -53);
    return sum;
}

void fill_weights(uint8_t *out, size_t size, hansa_dtype dtype) {
    size_t width = (size_t)hansa_dtype_bits(dtype) / 8;
    for (size_t at = 0; at + width <= size; at += width) {
        double value = random_bell() * 0.03;
        float single = (float)(dtype == HANSA_FLOAT16 ? ldexp(value, -112) : value);
        uint64_t bits = 0;
        memcpy(&bits, &single, sizeof single);
        if (dtype == HANSA_FLOAT64)
            memcpy(&bits, &value, sizeof value);
        else if (dtype == HANSA_BFLOAT16)
            bits >>= 16;
        else if (dtype == HANSA_FLOAT16)
            bits = (bits >> 16 & 0x8000) | (bits >> 13 & 0x7FFF);
        else if (dtype == HANSA_INT8)
            bits = (uint64_t)lrint(value * 1000);
        memcpy(out + at, &bits, width);
    }
}

static float scale_of(uint64_t seed, uint64_t number) {
    uint64_t mixed = (seed + number) * 0x9E3779B97F4A7C15U;
    return exp2f((float)((mixed ^ mixed >> 31) * 0xD6E8FEB86659FD93U >> 56) * 3 / 256);
}

void fill_scaled_matrix(uint8_t *out, size_t count, size_t row_length, size_t first_column) {
    uint64_t seeds[2] = {random_bits(), random_bits()};
    for (size_t i = 0; i < count; i++) {
        size_t place = first_column + i;
        float value = (float)random_bell() * 0.003F * scale_of(seeds[0], place / row_length) *
                      scale_of(seeds[1], place % row_length);
        memcpy(out + 2 * i, (uint8_t *)&value + 2, 2);
    }
}

void *must_allocate(size_t size) {
    void *memory = calloc(size ? size : 1, 1);
    if (!memory)
        abort();
    return memory;
}

#ifdef _WIN32
guarded guarded_create(size_t least_size) {
    size_t size = (least_size + PLACEMENTS + PAGE_SIZE - 1) / PAGE_SIZE * PAGE_SIZE;
    uint8_t *start = map_between_guards(size);
    assert_non_null(start);
    return (guarded){start, start + size};
}

void guarded_destroy(guarded memory) {
    unmap_between_guards(memory.start);
}
#else
guarded guarded_create(size_t least_size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t size = (least_size + PLACEMENTS + page - 1) / page * page;
    uint8_t *mapping = mmap(NULL, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(mapping != MAP_FAILED);
    assert_int_equal(mprotect(mapping + page, size, PROT_READ | PROT_WRITE), 0);
    return (guarded){mapping + page, mapping + page + size};
}

void guarded_destroy(guarded memory) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    munmap(memory.start - page, (size_t)(memory.end - memory.start) + 2 * page);
}
#endif

uint8_t *guarded_place(guarded memory, size_t size, unsigned placement) {
    return placement ? memory.start + placement - 1 : memory.end - size;
}

bytes copy_of(const void *data, size_t size) {
    return (bytes){memcpy(must_allocate(size), data, size), size};
}

bool same_bytes(bytes a, bytes b) {
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

bytes make_model(size_t size) {
    char header[512];
    uint64_t length =
        (uint64_t)snprintf(header, sizeof header,
                           "{\"first\":{\"dtype\":\"BF16\",\"shape\":[%zu],\"data_offsets\":[0,%zu]},"
                           "\"second\":{\"dtype\":\"F32\",\"shape\":[%zu],\"data_offsets\":[%zu,%zu]},"
                           "\"zeros\":{\"dtype\":\"U8\",\"shape\":[%zu],\"data_offsets\":[%zu,%zu]}}",
                           size / 2, size, size / 4, size, 2 * size, size, 2 * size, 3 * size);
    bytes model = {must_allocate(8 + length + 3 * size), 8 + length + 3 * size};
    memcpy(model.data, &length, 8);
    memcpy(model.data + 8, header, length);
    fill_weights(model.data + 8 + length, size, HANSA_BFLOAT16);
    fill_weights(model.data + 8 + length + size, size, HANSA_FLOAT32);
    return model;
}

bytes compress_bytes(hansa_context *context, bytes plain) {
    size_t capacity = hansa_compress_bound(plain.size);
    bytes archive = {must_allocate(capacity), 0};
    assert_ok(
        hansa_compress_buffer(context, plain.data, plain.size, archive.data, capacity, &archive.size, NULL));
    return archive;
}
