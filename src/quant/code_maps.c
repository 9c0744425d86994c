#include "quant/code_maps.h"

#include "os/threads.h"
#include "quant/kernels.h"

static const hansa_dtype types[] = {HANSA_FLOAT8_E4M3FN, HANSA_FLOAT4_E2M1FN, HANSA_FLOAT4_E1M2,
                                    HANSA_HIFLOAT8,      HANSA_FLOAT8_E5M2,   HANSA_FLOAT6_E2M3FN,
                                    HANSA_FLOAT6_E3M2FN};

static code_map maps[COUNT_OF(types)];
static os_once maps_made = OS_ONCE_INIT;

/* Codes of 4 bits are their own models. */
static float model_value(const code_map *map, unsigned index) {
    if (map->codes.style == STYLE_HIFLOAT8)
        return (float)(8 + index % 8) / (index < 8 ? 8.0F : 4.0F);
    return map->values[map->codes.bits == 4 ? index : CODE_MODELS + index];
}

/* The search starts at the code's low nibble, which is its index wherever that can be. */
static void place_magnitude(code_map *map, unsigned code) {
    uint32_t half = bits_of_float(map->values[code]) >> 16;
    map->indexes[code] = 0x80;
    for (unsigned step = 0; half && step < CODE_MODELS; step++) {
        unsigned index = (code + step) % CODE_MODELS;
        if (map->models[0][index] == (uint8_t)half) {
            map->indexes[code] = (uint8_t)index;
            map->addends[code] = (uint8_t)((half >> 8) - map->models[1][index]);
            return;
        }
    }
}

static void make_map(hansa_dtype type, code_map *map) {
    hansa_number_encoding(hansa_dtype_info(type), &map->codes);
    unsigned sign = 1U << (map->codes.bits - 1);
    for (unsigned code = 0; code < 2 * sign; code++)
        map->values[code] = hansa_code_value(&map->codes, code);
    for (unsigned index = 0; index < CODE_MODELS; index++) {
        map->model_values[index] = model_value(map, index);
        uint32_t bits = bits_of_float(model_value(map, index));
        map->models[0][index] = (uint8_t)(bits >> 16);
        map->models[1][index] = (uint8_t)(bits >> 24);
        if (index < CODE_MODELS / 2)
            map->early_models[index % 2 * 4 + index / 2] = model_value(map, index);
    }
    map->later_models =
        (uint16_t)((bits_of_float(model_value(map, 8)) - bits_of_float(model_value(map, 0))) >> 16);
    for (unsigned code = 0; code < sign; code++)
        place_magnitude(map, code);
    for (unsigned code = 0; code < 2 * sign; code += CODE_MODELS)
        map->regular_addends[code / CODE_MODELS] =
            (uint8_t)(map->addends[code % sign] + (code < sign ? 0 : 0x80));
}

static void make_maps(void) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        make_map(types[i], &maps[i]);
}

const code_map *hansa_code_map(const number_encoding *codes) {
    os_run_once(&maps_made, make_maps);
    const code_map *map = maps;
    while (map->codes.real_type != codes->real_type)
        map++;
    return map;
}
