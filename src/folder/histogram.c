#include "folder/histogram.h"

#include "core/bytes.h"
#include "formats/tensor_list.h"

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

enum { MOST_VALUES_PER_BYTE = 64 };

enum { LOWEST_OCTAVE = -149, OCTAVES = 128 - LOWEST_OCTAVE };

struct magnitudes {
    uint64_t by_key[KEY_COUNT];
    uint8_t stored[8 * PIECE];
    uint32_t singles[PIECE];
};

hansa_status hansa_new_magnitudes(magnitudes **counts) {
    return (*counts = calloc(1, sizeof **counts)) ? HANSA_OK : FAIL_MEMORY("the histogram");
}

static void count_singles(magnitudes *counts, size_t count) {
    for (size_t i = 0; i < count; i++)
        counts->by_key[(counts->singles[i] & INT32_MAX) >> KEY_SHIFT |
                       (counts->singles[i] % (1 << KEY_SHIFT) != 0)]++;
}

/* In boxes that have whole last axes, a part of the one before them, and one index of each of the rest. */
static hansa_status count_by_slices(path_call *call, const hansa_model *model, const hansa_model_entry *entry,
                                    magnitudes *counts) {
    hansa_range ranges[HANSA_MAX_RANK];
    int64_t lengths[HANSA_MAX_RANK];
    int64_t most[HANSA_MAX_RANK];
    int32_t rank = entry->rank;
    for (int64_t axis = rank - 1, room = PIECE; axis >= 0; room /= most[axis--]) {
        most[axis] = (int64_t)min_u64((uint64_t)room, (uint64_t)entry->shape[axis]);
        ranges[axis] = (hansa_range){.step = 1};
    }
    for (int32_t carry = 0; carry >= 0;) {
        size_t count = 1;
        for (int32_t axis = 0; axis < rank; axis++) {
            lengths[axis] = ranges[axis].count =
                (int64_t)min_u64((uint64_t)most[axis], (uint64_t)(entry->shape[axis] - ranges[axis].start));
            count *= (size_t)lengths[axis];
        }
        hansa_tensor out = {sizeof out, counts->singles, sizeof counts->singles, 0, HANSA_FLOAT32,
                            rank,       .shape = lengths};
        TRY(hansa_note_activity(call));
        TRY(hansa_model_read(call->context, model, entry, ranges, rank, &out, NULL));
        count_singles(counts, count);
        for (carry = rank - 1; carry >= 0 && (ranges[carry].start += most[carry]) >= entry->shape[carry];
             carry--)
            ranges[carry].start = 0;
    }
    return HANSA_OK;
}

/* With its axes in the order of their strides it is read in one pass. An expanded axis counts once. */
static hansa_status count_strided(path_call *call, const hansa_model *model, const hansa_model_entry *entry,
                                  magnitudes *counts) {
    int64_t shape[MOST_LISTED_AXES];
    int64_t strides[MOST_LISTED_AXES];
    hansa_model_entry sorted = *entry;
    sorted.rank = 0;
    sorted.shape = shape;
    sorted.strides = entry->strides ? strides : NULL;
    for (int32_t axis = 0; axis < entry->rank; axis++) {
        int64_t stride = entry->strides ? entry->strides[axis] : 1;
        if (entry->shape[axis] == 1 || !stride)
            continue;
        int32_t place = sorted.rank++;
        for (; place && strides[place - 1] < stride; place--) {
            shape[place] = shape[place - 1];
            strides[place] = strides[place - 1];
        }
        shape[place] = entry->shape[axis];
        strides[place] = stride;
    }
    /* Windows that overlap could stand for more values than could ever be counted. */
    uint64_t count = hansa_entry_element_count(&sorted);
    if (sorted.rank > HANSA_MAX_RANK || !count || count / MOST_VALUES_PER_BYTE > entry->size)
        return hansa_blame_tensor(FAIL(HANSA_ERROR_LIMIT,
                                       "it is too large to draw: it has more than %d axes, or more than %d "
                                       "values for each stored byte",
                                       HANSA_MAX_RANK, MOST_VALUES_PER_BYTE),
                                  entry->name);
    return count_by_slices(call, model, &sorted, counts);
}

hansa_status hansa_count_magnitudes(path_call *call, const hansa_model *model, const hansa_model_entry *entry,
                                    magnitudes *counts) {
    if (!hansa_dtype_is_numeric(entry->dtype) || !strstr(entry->dtype_name, "float") || !entry->size)
        return HANSA_OK;
    if (hansa_entry_check_plain(entry) != HANSA_OK)
        return count_strided(call, model, entry, counts);
    uint64_t bits = (uint64_t)hansa_dtype_bits(entry->dtype);
    for (uint64_t done = 0, size = 0; done < entry->size; done += size) {
        size = min_u64(entry->size - done, PIECE * bits / 8);
        size_t count = size * 8 / bits;
        TRY(hansa_note_activity(call));
        TRY(hansa_model_read_bytes(call->context, entry->holder ? entry->holder : model, entry->offset + done,
                                   counts->stored, size));
        TRY(hansa_cast_buffer(call->context, counts->stored, size, entry->dtype, counts->singles,
                              sizeof counts->singles, HANSA_FLOAT32, (int64_t)count, NULL));
        count_singles(counts, count);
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
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "there is no float tensor to draw a histogram of");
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
