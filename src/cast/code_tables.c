#include "cast/code_tables.h"

#include "cast/reference.h"
#include "core/bytes.h"

#include <pthread.h>

static const hansa_dtype sources[] = {HANSA_HIFLOAT8,           HANSA_FLOAT8_E4M3FN,   HANSA_FLOAT8_E5M2,
                                      HANSA_FLOAT4_E2M1FN,      HANSA_FLOAT4_E1M2,     HANSA_FLOAT6_E3M2FN,
                                      HANSA_FLOAT6_E2M3FN,      HANSA_FLOAT8_E4M3FNUZ, HANSA_FLOAT8_E5M2FNUZ,
                                      HANSA_FLOAT8_E4M3B11FNUZ, HANSA_FLOAT8_E4M3,     HANSA_FLOAT8_E3M4};

static code_table tables[COUNT_OF(sources)][2];
static pthread_once_t tables_made = PTHREAD_ONCE_INIT;

static void make_table(hansa_dtype source, hansa_dtype target, code_table *table) {
    number_format from;
    number_format to;
    hansa_number_format(hansa_dtype_info(source), &from);
    hansa_number_format(hansa_dtype_info(target), &to);
    unsigned sign = 1U << (from.bits - 1);
    for (unsigned code = 0; code < sign; code++) {
        uint64_t value = hansa_cast_code(&from, &to, false, code);
        if (code >= CODE_SECTION)
            value ^= hansa_cast_code(&from, &to, false, code - CODE_SECTION);
        for (unsigned plane = 0; plane < 2; plane++)
            table->planes[plane][code / CODE_SECTION][code % CODE_SECTION] = (uint8_t)(value >> 8 * plane);
    }
    table->sign_alone = (uint16_t)(hansa_cast_code(&from, &to, false, sign) ^ 0x8000);
}

static void make_tables(void) {
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        make_table(sources[i], HANSA_BFLOAT16, &tables[i][0]);
        make_table(sources[i], HANSA_FLOAT16, &tables[i][1]);
    }
}

const code_table *hansa_code_table(const number_format *format, hansa_dtype target) {
    pthread_once(&tables_made, make_tables);
    size_t found = 0;
    while (sources[found] != format->real_type)
        found++;
    return &tables[found][target == HANSA_FLOAT16];
}
