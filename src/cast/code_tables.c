#include "cast/code_tables.h"

#include "cast/reference.h"
#include "core/bytes.h"
#include "os/threads.h"

#include <assert.h>

static const hansa_dtype sources[] = {HANSA_HIFLOAT8,           HANSA_FLOAT8_E4M3FN,   HANSA_FLOAT8_E5M2,
                                      HANSA_FLOAT4_E2M1FN,      HANSA_FLOAT4_E1M2,     HANSA_FLOAT6_E3M2FN,
                                      HANSA_FLOAT6_E2M3FN,      HANSA_FLOAT8_E4M3FNUZ, HANSA_FLOAT8_E5M2FNUZ,
                                      HANSA_FLOAT8_E4M3B11FNUZ, HANSA_FLOAT8_E4M3,     HANSA_FLOAT8_E3M4};

static code_table tables[COUNT_OF(sources)][2];
static os_once tables_made = OS_ONCE_INIT;

enum { MAGNITUDES = CODE_SECTIONS * CODE_SECTION, SIGN = 0x8000 };

static void set_entry(code_table *table, unsigned code, unsigned value) {
    table->sections[code / CODE_SECTION][0][code % CODE_SECTION] = (uint8_t)value;
    table->sections[code / CODE_SECTION][1][code % CODE_SECTION] = (uint8_t)(value >> 8);
}

/* False if the values are not regular. */
static bool fill_regular(code_table *table, const uint16_t values[MAGNITUDES]) {
    const uint16_t *model = values + (size_t)REGULAR_SECTION * CODE_SECTION;
    int spacing = (model[CODE_SECTION] - model[0]) >> 8;
    for (unsigned code = 0; code < MAGNITUDES; code++) {
        unsigned section = code / CODE_SECTION;
        uint8_t offset = (uint8_t)(((int)section - REGULAR_SECTION) * spacing);
        unsigned error = values[code] ^ (uint16_t)(model[code % CODE_SECTION] + (offset << 8));
        if (error && section && section < CODE_SECTIONS - 1)
            return false;
        set_entry(table, code, section == REGULAR_SECTION ? values[code] : error);
        table->regular_offsets[section] = offset;
        table->regular_offsets[CODE_SECTIONS + section] = offset ^ SIGN >> 8;
    }
    return true;
}

static void make_table(hansa_dtype source, hansa_dtype target, code_table *table) {
    number_encoding from;
    number_encoding to;
    hansa_number_encoding(hansa_dtype_info(source), &from);
    hansa_number_encoding(hansa_dtype_info(target), &to);
    unsigned sign = 1U << (from.bits - 1);
    uint16_t values[MAGNITUDES] = {0};
    for (unsigned code = 0; code < sign; code++) {
        values[code] = (uint16_t)hansa_cast_code(&from, &to, false, code);
        table->planes[0][code] = (uint8_t)values[code];
        table->planes[1][code] = (uint8_t)(values[code] >> 8);
    }
    table->sign_alone = (uint16_t)(hansa_cast_code(&from, &to, false, sign) ^ SIGN);
    table->is_regular = from.bits == 8 && !table->sign_alone && fill_regular(table, values);
    for (unsigned code = 0; code < sign && !table->is_regular; code++)
        set_entry(table, code, values[code] ^ (code < CODE_SECTION ? 0U : values[code - CODE_SECTION]));
}

static void make_tables(void) {
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        make_table(sources[i], HANSA_BFLOAT16, &tables[i][0]);
        make_table(sources[i], HANSA_FLOAT16, &tables[i][1]);
    }
}

const code_table *hansa_code_table(const number_encoding *encoding, hansa_dtype target) {
    assert(is_float(encoding) && encoding->bits <= 8);
    os_run_once(&tables_made, make_tables);
    size_t found = 0;
    while (sources[found] != encoding->real_type)
        found++;
    return &tables[found][target == HANSA_FLOAT16];
}
