/* What the C tests share. */
#ifndef HANSA_TESTS_C_SUPPORT_H
#define HANSA_TESTS_C_SUPPORT_H

#include <hansa.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#ifdef _WIN32
#include "windows/posix.h"
#endif

#define assert_ok(call)                                                                                      \
    do {                                                                                                     \
        if ((call) != HANSA_OK)                                                                              \
            fail_msg("%s failed: %s", #call, hansa_last_error());                                            \
    } while (0)

#define assert_fails(call, status, words)                                                                    \
    do {                                                                                                     \
        assert_int_equal((call), (status));                                                                  \
        if (!strstr(hansa_last_error(), (words)))                                                            \
            fail_msg("'%s' does not say '%s'", hansa_last_error(), (words));                                 \
    } while (0)

/* Every test starts from the same seed, which it prints. HANSA_TEST_SEED chooses another. */
int reseed(void **state);
#define SEEDED_TEST(function) cmocka_unit_test_setup(function, reseed)

uint64_t random_bits(void);
size_t random_below(size_t limit);
void random_fill(uint8_t *out, size_t size);

/* Values like a model's: bell-shaped, in any float type of 16 bits or more, or int8. */
void fill_weights(uint8_t *out, size_t size, hansa_dtype dtype);

/* Such bfloat16, times a scale for each row and one for each column. Each lies anywhere within three octaves.
 */
void fill_scaled_matrix(uint8_t *out, size_t count, size_t row_length, size_t first_column);

void *must_allocate(size_t size);

/* Memory between two pages that cannot be touched. */
typedef struct guarded {
    uint8_t *start;
    uint8_t *end;
} guarded;

guarded guarded_create(size_t least_size);
void guarded_destroy(guarded memory);

/* A place for `size` bytes. Placement 0 touches the page after it, and 1 the page before. The others lie that
 * many bytes, less one, past the page before, and so give every alignment. */
enum { PLACEMENTS = 66 };
uint8_t *guarded_place(guarded memory, size_t size, unsigned placement);

typedef struct bytes {
    uint8_t *data;
    size_t size;
} bytes;

/* In an allocation of just that size. */
bytes copy_of(const void *data, size_t size);

bool same_bytes(bytes a, bytes b);

/* A safetensors file with tensors "first" (bfloat16), "second" (float32) and "zeros", each of `size` bytes.
 */
bytes make_model(size_t size);

bytes compress_bytes(hansa_context *context, bytes plain);

#endif
