/* Times casts of 16 elements from C. Prints a table with tabs between the columns. */
#include "timing.h"

#include <hansa.h>

enum { COUNT = 16, CALLS = 100000, ROUNDS = 21 };

static double nanoseconds_per_call(hansa_dtype from, hansa_dtype to) {
    uint8_t in[COUNT * 8];
    uint8_t out[COUNT * 8];
    memset(in, 0x3C, sizeof in);
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double start = seconds_now();
        for (int call = 0; call < CALLS; call++)
            if (hansa_cast_buffer(NULL, in, sizeof in, from, out, sizeof out, to, COUNT, NULL) != HANSA_OK)
                give_up(hansa_last_error());
        times[round] = (seconds_now() - start) * 1e9 / CALLS;
    }
    return median(times, ROUNDS);
}

int main(void) {
    static const hansa_dtype pairs[][2] = {{HANSA_FLOAT32, HANSA_BFLOAT16},
                                           {HANSA_BFLOAT16, HANSA_HIFLOAT8},
                                           {HANSA_FLOAT8_E4M3FN, HANSA_FLOAT32},
                                           {HANSA_INT64, HANSA_FLOAT4_E2M1FN}};
    printf("from\tto\tns per call\n");
    for (size_t i = 0; i < sizeof pairs / sizeof pairs[0]; i++)
        printf("%s\t%s\t%.0f\n", hansa_dtype_name(pairs[i][0]), hansa_dtype_name(pairs[i][1]),
               nanoseconds_per_call(pairs[i][0], pairs[i][1]));
    return EXIT_SUCCESS;
}
