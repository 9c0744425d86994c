#include "archive/linked_loans.h"

#include "archive/encode.h"
#include "core/error.h"
#include "io/neighbours.h"

#include <hansa/model.h>

#include <stdlib.h>

enum {
    SAMPLES = 64,
    SAMPLE_SIZE = 16 << 10,
    /* A delta must save this part of the whole archive, and more than its links and lists take. */
    LEAST_GAIN_DIVISOR = 32,
    LEAST_GAIN = 4096
};

typedef struct trial {
    const hansa_source *source;
    record_encoder encoder;
    buffer input, output;
} trial;

/* A checkpoint can hold one name twice, as for weights and their moving average. */
static hansa_status keep_best_part(trial *own, typed_range *range) {
    const uint8_t *data = NULL;
    size_t size = min_u64(range->size, COMPARED_SAMPLE);
    uint64_t middle = (range->size - size) / 2;
    TRY(hansa_source_view(own->source, range->offset + middle, size, &own->input, &data));
    TRY(hansa_choose_part(&own->encoder, range->base, middle, data, size, &range->base.parts));
    range->base.count = 1;
    return HANSA_OK;
}

/* Adds what SAMPLE_SIZE bytes like those from `offset` on would take. */
static hansa_status add_sample(trial *own, typed_range range, uint64_t offset, uint64_t *sum) {
    size_t unit = range.blocks ? range.blocks->size : CACHE_LINE;
    size_t size = min_u64(range.size, SAMPLE_SIZE / unit * unit);
    offset = min_u64(offset, range.size - size) / unit * unit;
    span_job job = {.source = own->source, .span = {range.offset + offset, size, NULL}, .range = &range};
    TRY(hansa_source_view(own->source, job.span.offset, size, &own->input, &job.span.data));
    TRY(hansa_buffer_reserve(&own->output, hansa_span_bound(size)));
    job.out = own->output.data;
    TRY(hansa_encode_span(&own->encoder, &job));
    *sum += job.out_size * SAMPLE_SIZE / size;
    return HANSA_OK;
}

static hansa_status judge_gain(trial *own, typed_range *ranges, size_t count, bool *gains) {
    uint64_t total = 0;
    size_t matched = 0;
    for (size_t i = 0; i < count; i++) {
        if (ranges[i].base.count > 1)
            TRY(keep_best_part(own, &ranges[i]));
        total += ranges[i].size;
        matched += ranges[i].base.count;
    }
    uint64_t alone = 0;
    uint64_t as_delta = 0;
    uint64_t passed = 0;
    for (uint64_t sample = 0; matched && sample < SAMPLES; sample++) {
        uint64_t place = total / SAMPLES * sample + total / SAMPLES / 2;
        for (; place >= passed + ranges->size; ranges++)
            passed += ranges->size;
        typed_range whole = *ranges;
        whole.base = (base_match){0};
        TRY(add_sample(own, whole, place - passed, &alone));
        TRY(add_sample(own, *ranges, place - passed, &as_delta));
    }
    uint64_t saved = alone - min_u64(as_delta, alone);
    *gains = matched && matched <= MOST_LOANS && saved > alone / LEAST_GAIN_DIVISOR &&
             total / SAMPLES * saved / SAMPLE_SIZE > LEAST_GAIN + matched * LOAN_TERMS_SIZE;
    return HANSA_OK;
}

/* Leaves *number at the count of lenders if there can be no more. */
static hansa_status find_lender(const hansa_base *base, const hansa_source *original, borrowing *borrowed,
                                size_t *number) {
    for (*number = 0; *number < lender_count(borrowed); ++*number)
        if (lenders_of(borrowed)[*number].original == original)
            return HANSA_OK;
    const char *name = NULL;
    if (*number < MOST_LENDERS)
        TRY(base->link(base, original, &name));
    return name ? hansa_add_lender(borrowed, (hansa_text){name, strlen(name)}, original) : HANSA_OK;
}

static hansa_status add_loans(const hansa_base *base, const typed_range *ranges, size_t count,
                              borrowing *borrowed) {
    /* Such an archive may have any name, and lends to no shared folder. */
    borrowed->depth = MOST_LOAN_DEPTH;
    if (!(borrowed->own_name = hansa_copy_text(LINKED_BASES)))
        return FAIL_MEMORY("a path");
    for (const typed_range *range = ranges; range < ranges + count; range++) {
        size_t number = SIZE_MAX;
        if (range->base.count)
            TRY(find_lender(base, range->base.parts->source, borrowed, &number));
        if (number < lender_count(borrowed))
            TRY(hansa_add_loan(
                borrowed, number,
                (loan_terms){range->base.parts->offset, range->size, HANSA_UINT8, HANSA_UINT8, 0},
                range->offset));
    }
    hansa_finish_loans_to_write(borrowed);
    return HANSA_OK;
}

hansa_status hansa_plan_linked_loans(const hansa_source *source, const hansa_base *base, typed_range *ranges,
                                     size_t count, borrowing *borrowed) {
    /* A pipe cannot be sampled. */
    bool gains = true;
    trial own = {.source = source};
    hansa_status status = source_can_seek(source) ? judge_gain(&own, ranges, count, &gains) : HANSA_OK;
    hansa_record_encoder_free(&own.encoder);
    hansa_buffer_free(&own.input);
    hansa_buffer_free(&own.output);
    TRY(status);
    if (gains)
        TRY(add_loans(base, ranges, count, borrowed));
    for (size_t i = 0; i < count; i++)
        range_take_loan(&ranges[i], borrowed);
    return HANSA_OK;
}
