#include "folder/histogram.h"

#include "core/bytes.h"

#include <math.h>
#include <stdlib.h>

/* A key is a float32 magnitude's exponent and twelve more bits, the last of them set if any lower one is.
 * That is enough to tell how each type would round it. */
enum {
    KEY_SHIFT = 11,
    KEYS_PER_OCTAVE = 1 << (23 - KEY_SHIFT),
    KEY_COUNT = 256 * KEYS_PER_OCTAVE,
    FINITE_KEYS = 255 * KEYS_PER_OCTAVE,
    PIECE = 1 << 19
};

enum { LOWEST_OCTAVE = -149, OCTAVES = 128 - LOWEST_OCTAVE };

struct magnitudes {
    uint64_t by_key[KEY_COUNT];
    uint8_t stored[8 * PIECE];
    uint32_t singles[PIECE];
};

hansa_status hansa_new_magnitudes(magnitudes **counts) {
    return (*counts = calloc(1, sizeof **counts)) ? HANSA_OK : FAIL_MEMORY("the histogram");
}

hansa_status hansa_count_magnitudes(path_call *call, const hansa_model *model, const hansa_model_entry *entry,
                                    magnitudes *counts) {
    if (!hansa_dtype_is_numeric(entry->dtype) || !strstr(entry->dtype_name, "float"))
        return HANSA_OK;
    uint64_t bits = (uint64_t)hansa_dtype_bits(entry->dtype);
    for (uint64_t done = 0, size = 0; done < entry->size; done += size) {
        size = min_u64(entry->size - done, PIECE * bits / 8);
        size_t count = size * 8 / bits;
        TRY(hansa_note_activity(call));
        TRY(hansa_model_read_bytes(call->context, model, entry->offset + done, counts->stored, size));
        TRY(hansa_cast_buffer(call->context, counts->stored, size, entry->dtype, counts->singles,
                              sizeof counts->singles, HANSA_FLOAT32, (int64_t)count, NULL));
        for (size_t i = 0; i < count; i++)
            counts->by_key[(counts->singles[i] & INT32_MAX) >> KEY_SHIFT |
                           (counts->singles[i] % (1 << KEY_SHIFT) != 0)]++;
    }
    return HANSA_OK;
}

static float value_of(uint32_t key) {
    float value = 0;
    memcpy(&value, &(uint32_t){key << KEY_SHIFT}, sizeof value);
    return value;
}

static json_t *describe_fit(const magnitudes *counts, hansa_dtype dtype) {
    json_int_t overflowed = 0;
    json_int_t underflowed = 0;
    for (uint32_t first = 0; first < FINITE_KEYS; first += KEYS_PER_OCTAVE) {
        float values[KEYS_PER_OCTAVE];
        uint16_t codes[KEYS_PER_OCTAVE];
        for (uint32_t i = 0; i < KEYS_PER_OCTAVE; i++)
            values[i] = value_of(first + i);
        hansa_cast_buffer(NULL, values, sizeof values, HANSA_FLOAT32, codes, sizeof codes, dtype,
                          KEYS_PER_OCTAVE, NULL);
        hansa_cast_buffer(NULL, codes, sizeof codes, dtype, values, sizeof values, HANSA_FLOAT32,
                          KEYS_PER_OCTAVE, NULL);
        for (uint32_t i = !first; i < KEYS_PER_OCTAVE; i++) {
            overflowed += isfinite(values[i]) ? 0 : (json_int_t)counts->by_key[first + i];
            underflowed += values[i] == 0 ? (json_int_t)counts->by_key[first + i] : 0;
        }
    }
    return json_pack("{s:I, s:I}", "overflowed", overflowed, "underflowed", underflowed);
}

hansa_status hansa_describe_magnitudes(const magnitudes *counts, json_t **histogram) {
    static const hansa_dtype types[] = {HANSA_FLOAT16, HANSA_FLOAT8_E4M3FN, HANSA_FLOAT8_E5M2,
                                        HANSA_HIFLOAT8};
    json_int_t by_octave[OCTAVES] = {0};
    json_int_t values = 0;
    json_int_t not_finite = 0;
    for (uint32_t key = 0; key < KEY_COUNT; key++) {
        json_int_t count = (json_int_t)counts->by_key[key];
        values += count;
        if (key && count)
            *(key < FINITE_KEYS ? &by_octave[ilogbf(value_of(key)) - LOWEST_OCTAVE] : &not_finite) += count;
    }
    if (!values)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "there is no float tensor to draw; only safetensors files list theirs");
    *histogram = json_pack("{s:I, s:I, s:I, s:[], s:{}}", "values", values, "zeros",
                           (json_int_t)counts->by_key[0], "not_finite", not_finite, "octaves", "types");
    int failed = 0;
    for (int i = 0; i < OCTAVES; i++)
        if (by_octave[i])
            failed |= json_array_append_new(
                json_object_get(*histogram, "octaves"),
                json_pack("{s:i, s:I}", "exponent", i + LOWEST_OCTAVE, "values", by_octave[i]));
    for (size_t i = 0; i < COUNT_OF(types); i++)
        failed |= json_object_set_new(json_object_get(*histogram, "types"), hansa_dtype_name(types[i]),
                                      describe_fit(counts, types[i]));
    if (failed)
        json_decref(*histogram);
    return failed ? FAIL_MEMORY("the histogram") : HANSA_OK;
}
