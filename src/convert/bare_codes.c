#include "convert/bare_codes.h"

#include "core/bytes.h"

#include <math.h>
#include <stdlib.h>

enum { PIECE = 1 << 16, CODE_COUNT = 256 };

/* Trained weights have a mean magnitude near 0.02, so one piece clears most tensors. */
#define PLAIN_MEAN 0.25
/* Shares of the largest value, and of the elements. A cast that clipped a few outliers has a lower mean than
 * codes have, and one that clipped much has more elements at the top. */
#define LEAST_MEAN_OF_CODES (1.0 / 128)
#define MOST_AT_THE_TOP 0.1

typedef struct code_spread {
    float magnitudes[CODE_COUNT]; /* 0 for what is not finite */
    float largest;
    double sum, at_the_top, count;
} code_spread;

static hansa_status measure(const inventory *list, const weight *tensor, uint8_t *piece,
                            code_spread *spread) {
    const hansa_model_entry *entry = tensor->entry;
    for (uint64_t at = 0; at < entry->size && spread->sum >= PLAIN_MEAN * spread->count; at += PIECE) {
        size_t size = (size_t)min_u64(entry->size - at, PIECE);
        TRY(hansa_model_read_bytes(list->context, tensor->file->model, entry->offset + at, piece, size));
        for (size_t i = 0; i < size; i++) {
            spread->sum += spread->magnitudes[piece[i]];
            spread->at_the_top += spread->magnitudes[piece[i]] == spread->largest;
        }
        spread->count += (double)size;
    }
    return HANSA_OK;
}

hansa_status hansa_check_not_codes(const inventory *list, const weight *tensor) {
    hansa_dtype dtype = tensor->type->code;
    if (dtype != HANSA_FLOAT8_E4M3FN && dtype != HANSA_FLOAT8_E5M2)
        return HANSA_OK;
    quant_scheme quant;
    TRY(hansa_scheme_import(&(hansa_scheme){sizeof(hansa_scheme), HANSA_SCALING_TENSOR, .dtype = dtype},
                            &quant));
    code_spread spread = {.largest = quant.largest};
    for (unsigned code = 0; code < CODE_COUNT; code++) {
        float value = hansa_code_value(&quant.codes, code);
        spread.magnitudes[code] = isfinite(value) ? fabsf(value) : 0;
    }
    uint8_t *piece = malloc(PIECE);
    hansa_status status = piece ? measure(list, tensor, piece, &spread) : FAIL_MEMORY("a tensor");
    free(piece);
    if (status != HANSA_OK || spread.at_the_top == 0 || spread.at_the_top > MOST_AT_THE_TOP * spread.count ||
        spread.sum < LEAST_MEAN_OF_CODES * spread.largest * spread.count)
        return status;
    return hansa_offer_override(
        list, FAIL(HANSA_ERROR_UNSUPPORTED,
                   "its values fill the range of %s, as scaled ones do, but Hansa finds no scales for it",
                   tensor->type->name));
}
