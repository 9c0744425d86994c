#include "cast_report.h"

#include "output.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *key, *words;
} reasons[] = {[HANSA_KEPT_NOT_FLOAT] = {"not_float", "not a float"},
               [HANSA_KEPT_NOT_LINEAR] = {"not_linear", "not a linear layer's weight"},
               [HANSA_KEPT_ON_REQUEST] = {"requested", "matched by --keep"},
               [HANSA_KEPT_UNFIT] = {"unfit", "its shape does not fit the format"}};

/* JSON has no infinity. */
static json_t *finite_or_null(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *decibels(double signal, double noise) {
    return finite_or_null(10 * log10(signal / noise));
}

json_t *describe_conversion(const hansa_conversion *result) {
    json_t *facts =
        checked(json_pack("{s:s%, s:o, s:b}", "name", result->name, result->name_size, "shape",
                          json_shape(result->rank, result->shape), "dequantized", result->was_scaled));
    if (result->outcome != HANSA_CONVERTED)
        require(json_object_set_new(facts, "reason", json_string(reasons[result->outcome].key)));
    else
        require(json_object_update_new(
            facts,
            json_pack("{s:o, s:o, s:I, s:I, s:I, s:o, s:o}", "snr_db",
                      decibels(result->signal, result->noise), "max_error",
                      finite_or_null(result->largest_error), "overflowed", (json_int_t)result->overflowed,
                      "underflowed", (json_int_t)result->underflowed, "values", (json_int_t)result->count,
                      "signal", finite_or_null(result->signal), "noise", finite_or_null(result->noise))));
    return facts;
}

static double number_of(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

/* Beyond the range of squares in float64, there is an error but no ratio. */
static double quality_of(const json_t *result) {
    if (json_is_null(json_object_get(result, "snr_db")))
        return number_of(result, "max_error") > 0 ? -INFINITY : INFINITY;
    return number_of(result, "snr_db");
}

static int worst_first(const void *first, const void *second) {
    const json_t *a = *(json_t *const *)first;
    const json_t *b = *(json_t *const *)second;
    if (quality_of(a) != quality_of(b))
        return quality_of(a) < quality_of(b) ? -1 : 1;
    return strcmp(json_string_value(json_object_get(a, "name")),
                  json_string_value(json_object_get(b, "name")));
}

static json_t *build_report(json_t *results) {
    size_t count = json_array_size(results);
    json_t **sorted = checked(calloc(count + 1, sizeof(json_t *)));
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(results, i);
    qsort(sorted, count, sizeof(json_t *), worst_first);
    json_t *converted = checked(json_array());
    json_t *kept = checked(json_array());
    hansa_conversion sum = {0};
    for (size_t i = 0; i < count; i++) {
        json_t *result = sorted[i];
        sum.signal += number_of(result, "signal");
        sum.noise += number_of(result, "noise");
        sum.largest_error = fmax(sum.largest_error, number_of(result, "max_error"));
        sum.overflowed += (uint64_t)number_of(result, "overflowed");
        sum.underflowed += (uint64_t)number_of(result, "underflowed");
        sum.count += (uint64_t)number_of(result, "values");
        json_object_del(result, "signal");
        json_object_del(result, "noise");
        require(json_array_append(json_object_get(result, "reason") ? kept : converted, result));
    }
    free(sorted);
    return checked(json_pack("{s:o, s:o, s:{s:o, s:f, s:I, s:I, s:I}}", "tensors", converted, "kept", kept,
                             "summary", "snr_db", decibels(sum.signal, sum.noise), "max_error",
                             sum.largest_error, "overflowed", (json_int_t)sum.overflowed, "underflowed",
                             (json_int_t)sum.underflowed, "values", (json_int_t)sum.count));
}

static shown_text name_of(const json_t *result) {
    return shown_json(json_object_get(result, "name"));
}

static void print_row(FILE *out, const char *name, int width, const json_t *result) {
    short_text quality = {"exact"};
    if (quality_of(result) < INFINITY)
        snprintf(quality.text, sizeof quality.text, isfinite(quality_of(result)) ? "%.1f" : "?",
                 quality_of(result));
    print_cell(out, name, width, isatty(fileno(out)));
    fprintf(out, "%7s  %9.3g  %8.0f  %9.0f\n", quality.text, number_of(result, "max_error"),
            number_of(result, "overflowed"), number_of(result, "underflowed"));
}

static void print_converted(FILE *out, const json_t *report) {
    enum { FIGURES_WIDTH = 41, NARROWEST_NAMES = 16, WIDEST_NAMES = 72 };
    const json_t *tensors = json_object_get(report, "tensors");
    int room = isatty(fileno(out)) ? terminal_columns(fileno(out)) - FIGURES_WIDTH : WIDEST_NAMES;
    int width = NARROWEST_NAMES;
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        int wanted = columns_taken(name_of(json_array_get(tensors, i)).text);
        wanted = wanted < room ? wanted : room;
        width = wanted > width ? wanted : width;
    }
    print_cell(out, "worst first", width, false);
    fprintf(out, "%7s  %9s  %8s  %9s\n", "SNR, dB", "max error", "overflow", "to zero");
    for (size_t i = 0; i < json_array_size(tensors); i++)
        print_row(out, name_of(json_array_get(tensors, i)).text, width, json_array_get(tensors, i));
    short_text all;
    snprintf(all.text, sizeof all.text, "all %zu", json_array_size(tensors));
    fputc('\n', out);
    print_row(out, all.text, width, json_object_get(report, "summary"));
}

/* Those that do not fit are named, since nobody asked for that. */
static void print_kept(FILE *out, const json_t *kept) {
    for (hansa_outcome outcome = HANSA_KEPT_NOT_FLOAT; outcome <= HANSA_KEPT_UNFIT; outcome++) {
        size_t count = 0;
        for (size_t i = 0; i < json_array_size(kept); i++) {
            const json_t *result = json_array_get(kept, i);
            if (strcmp(json_string_value(json_object_get(result, "reason")), reasons[outcome].key) != 0)
                continue;
            count++;
            if (outcome == HANSA_KEPT_UNFIT) {
                char *shape = checked(json_dumps(json_object_get(result, "shape"), 0));
                fprintf(out, "kept %s %s: %s\n", name_of(result).text, shape, reasons[outcome].words);
                free(shape);
            }
        }
        if (count && outcome != HANSA_KEPT_UNFIT)
            fprintf(out, "kept %zu tensor%s: %s\n", count, count == 1 ? "" : "s", reasons[outcome].words);
    }
}

void show_damage(const options *settings, json_t *results, FILE *out) {
    json_t *report = build_report(results);
    bool any_converted = json_array_size(json_object_get(report, "tensors"));
    if (!any_converted)
        warning(settings->paths[0], "no tensor was converted");
    if (settings->json) {
        print_json(out, report);
    } else if (!settings->quiet) {
        if (any_converted)
            print_converted(out, report);
        print_kept(out, json_object_get(report, "kept"));
    }
    json_decref(report);
}
