#include "convert/results.h"

#include "convert/verdict.h"
#include "core/error.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

hansa_status hansa_add_result(result_list *list, const hansa_conversion *result) {
    size_t shape_size = (size_t)result->rank * sizeof *result->shape;
    char *held = calloc(shape_size + result->name_size + 1, 1);
    if (!held)
        return FAIL_MEMORY("the report");
    hansa_conversion copy = *result;
    copy.shape = memcpy(held, result->shape, shape_size);
    copy.name = memcpy(held + shape_size, result->name, result->name_size);
    hansa_status status = hansa_buffer_append(&list->memory, &copy, sizeof copy);
    if (status != HANSA_OK)
        free(held);
    return status;
}

hansa_status hansa_add_dropped(result_list *list, hansa_text name) {
    if (!list->dropped)
        list->dropped = json_array();
    return json_array_append_new(list->dropped, json_stringn(name.data, name.size))
               ? FAIL_MEMORY("the report")
               : HANSA_OK;
}

void hansa_results_free(result_list *list) {
    json_decref(list->dropped);
    for (size_t i = 0; i < result_count(list); i++)
        free((void *)results_in(list)[i].shape);
    hansa_buffer_free(&list->memory);
}

/* JSON has no infinity. */
static json_t *finite_or_null(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static double finite_or_zero(double value) {
    return isfinite(value) ? value : 0;
}

static double decibels(const hansa_conversion *result) {
    return 10 * log10(result->signal / result->noise);
}

/* Beyond the range of squares in float64, there is an error but no ratio. */
static double quality_of(const hansa_conversion *result) {
    if (result->outcome != HANSA_CONVERTED)
        return 0;
    return isfinite(decibels(result)) ? decibels(result) : result->largest_error > 0 ? -INFINITY : INFINITY;
}

static int worst_first(const void *first, const void *second) {
    const hansa_conversion *a = first;
    const hansa_conversion *b = second;
    if (quality_of(a) != quality_of(b))
        return quality_of(a) < quality_of(b) ? -1 : 1;
    return strcmp(a->name, b->name);
}

static json_t *describe_damage(const hansa_conversion *result) {
    return json_pack("{s:o, s:o, s:I, s:I, s:I}", "snr_db", finite_or_null(decibels(result)), "max_error",
                     finite_or_null(result->largest_error), "overflowed", (json_int_t)result->overflowed,
                     "underflowed", (json_int_t)result->underflowed, "values", (json_int_t)result->count);
}

static json_t *describe(const hansa_conversion *result) {
    static const char *const reasons[] = {
        [HANSA_KEPT_NOT_FLOAT] = "not_float",  [HANSA_KEPT_NOT_LINEAR] = "not_linear",
        [HANSA_KEPT_ON_REQUEST] = "requested", [HANSA_KEPT_UNFIT] = "unfit",
        [HANSA_KEPT_FLOAT32] = "float32",      [HANSA_KEPT_FOR_LOADER] = "loader",
        [HANSA_KEPT_FUSED] = "fused"};
    json_t *facts =
        json_pack("{s:s%, s:o, s:b}", "name", result->name, result->name_size, "shape",
                  hansa_json_shape(result->rank, result->shape), "dequantized", result->was_scaled);
    if (json_object_update_new(facts, result->outcome == HANSA_CONVERTED
                                          ? describe_damage(result)
                                          : json_pack("{s:s}", "reason", reasons[result->outcome])) == 0)
        return facts;
    json_decref(facts);
    return NULL;
}

static void list_results(const result_list *list, const char *key, bool converted, json_report *report) {
    hansa_report_open_list(report, key);
    for (size_t i = 0; i < result_count(list); i++)
        if ((results_in(list)[i].outcome == HANSA_CONVERTED) == converted)
            hansa_report_add(report, NULL, describe(&results_in(list)[i]));
    hansa_report_close_list(report);
}

void hansa_report_results(result_list *list, json_report *report) {
    if (result_count(list))
        qsort(results_in(list), result_count(list), sizeof(hansa_conversion), worst_first);
    list_results(list, "tensors", true, report);
    list_results(list, "kept", false, report);
    hansa_report_add(report, "dropped", list->dropped ? json_incref(list->dropped) : json_array());
    hansa_conversion sum = {0};
    double worst = INFINITY;
    for (size_t i = 0; i < result_count(list); i++) {
        const hansa_conversion *result = &results_in(list)[i];
        if (result->outcome != HANSA_CONVERTED)
            continue;
        worst = fmin(worst, quality_of(result));
        sum.signal += finite_or_zero(result->signal);
        sum.noise += finite_or_zero(result->noise);
        sum.largest_error = fmax(sum.largest_error, finite_or_zero(result->largest_error));
        sum.overflowed += result->overflowed;
        sum.underflowed += result->underflowed;
        sum.count += result->count;
    }
    hansa_report_add(report, "summary", describe_damage(&sum));
    hansa_report_add(report, "size",
                     json_pack("{s:I, s:I}", "before", (json_int_t)list->size_before, "after",
                               (json_int_t)list->size_after));
    const verdict *found = hansa_verdict_on(quality_of(&sum), worst);
    hansa_report_add(report, "verdict", json_pack("{s:s, s:s}", "loss", found->loss, "text", found->text));
}
