#include "cast_table.h"

#include "table.h"

#include <hansa.h>

#include <math.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *key, *words;
} reasons[] = {[HANSA_KEPT_NOT_FLOAT] = {"not_float", "not a float"},
               [HANSA_KEPT_NOT_LINEAR] = {"not_linear", "not a linear layer's weight"},
               [HANSA_KEPT_ON_REQUEST] = {"requested", "matched by --keep"},
               [HANSA_KEPT_UNFIT] = {"unfit", "its shape does not fit the format"}};

static double number_of(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

/* Beyond the range of squares in float64, there is an error but no ratio. */
static double quality_of(const json_t *result) {
    if (json_is_null(json_object_get(result, "snr_db")))
        return number_of(result, "max_error") > 0 ? -INFINITY : INFINITY;
    return number_of(result, "snr_db");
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
            if (outcome == HANSA_KEPT_UNFIT)
                fprintf(out, "kept %s %s: %s\n", name_of(result).text,
                        shown_shape(json_object_get(result, "shape")).text, reasons[outcome].words);
        }
        if (count && outcome != HANSA_KEPT_UNFIT)
            fprintf(out, "kept %zu tensor%s: %s\n", count, count == 1 ? "" : "s", reasons[outcome].words);
    }
}

void print_cast_table(FILE *out, const json_t *report) {
    if (json_array_size(json_object_get(report, "tensors")))
        print_converted(out, report);
    print_kept(out, json_object_get(report, "kept"));
}
