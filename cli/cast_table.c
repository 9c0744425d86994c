#include "cast_table.h"

#include "table.h"

#include <hansa.h>

#include <math.h>
#include <string.h>

enum { WORST_SHOWN = 10, KEPT_SHOWN = 3 };

/* Tensors are named where nobody would expect them to be kept. */
static const struct {
    const char *key, *words;
    bool is_named;
} reasons[] = {{"not_float", "not a float", false},
               {"not_linear", "not a linear layer's weight", false},
               {"requested", "matched by --keep", false},
               {"float32", "the model keeps it in float32", true},
               {"unfit", "its shape does not fit the format", true},
               {"loader", "its loader would not apply the scales (see --ignore-loader)", true},
               {"fused", "loaders join it with a layer that is kept", true}};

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
    print_cell(out, name, width, is_terminal(out));
    fprintf(out, "%7s  %9.3g  %8.0f  %9.0f\n", quality.text, number_of(result, "max_error"),
            number_of(result, "overflowed"), number_of(result, "underflowed"));
}

static void print_converted(FILE *out, const json_t *report, bool lists_all) {
    enum { FIGURES_WIDTH = 41, NARROWEST_NAMES = 16, WIDEST_NAMES = 72 };
    const json_t *tensors = json_object_get(report, "tensors");
    int room = is_terminal(out) ? terminal_columns(out) - FIGURES_WIDTH : WIDEST_NAMES;
    int width = NARROWEST_NAMES;
    size_t count = json_array_size(tensors);
    size_t listed = lists_all || count < WORST_SHOWN ? count : WORST_SHOWN;
    for (size_t i = 0; i < listed; i++) {
        int wanted = columns_taken(name_of(json_array_get(tensors, i)).text);
        wanted = wanted < room ? wanted : room;
        width = wanted > width ? wanted : width;
    }
    print_cell(out, "worst first", width, false);
    fprintf(out, "%7s  %9s  %8s  %9s\n", "SNR, dB", "max error", "overflow", "to zero");
    for (size_t i = 0; i < listed; i++)
        print_row(out, name_of(json_array_get(tensors, i)).text, width, json_array_get(tensors, i));
    if (listed < count)
        fprintf(out, "and %zu more, which --all lists\n", count - listed);
    short_text all;
    snprintf(all.text, sizeof all.text, "all %zu", count);
    fputc('\n', out);
    print_row(out, all.text, width, json_object_get(report, "summary"));
}

static void print_kept(FILE *out, const json_t *kept, size_t reason, bool lists_all) {
    size_t count = 0;
    size_t most = lists_all ? json_array_size(kept) : reasons[reason].is_named ? KEPT_SHOWN : 0;
    for (size_t i = 0; i < json_array_size(kept); i++) {
        const json_t *result = json_array_get(kept, i);
        if (strcmp(json_string_value(json_object_get(result, "reason")), reasons[reason].key) == 0 &&
            count++ < most)
            fprintf(out, "kept %s %s: %s\n", name_of(result).text,
                    shown_shape(json_object_get(result, "shape")).text, reasons[reason].words);
    }
    if (count > most)
        fprintf(out, "kept %zu %stensor%s: %s\n", count - most, most ? "more " : "",
                count - most == 1 ? "" : "s", reasons[reason].words);
}

static void print_dropped(FILE *out, const json_t *dropped, bool lists_all) {
    size_t count = json_array_size(dropped);
    for (size_t i = 0; lists_all && i < count; i++)
        fprintf(out, "dropped %s: part of the old format\n", shown_json(json_array_get(dropped, i)).text);
    if (count && !lists_all)
        fprintf(out, "dropped %zu tensor%s: part of the old format\n", count, count == 1 ? "" : "s");
}

static void print_wrapped(FILE *out, const char *text) {
    enum { WIDTH = 79 };
    for (size_t length = strlen(text); length > WIDTH; length = strlen(text)) {
        int line = WIDTH;
        while (line > 1 && text[line] != ' ')
            line--;
        fprintf(out, "%.*s\n", line, text);
        text += line + 1;
    }
    fprintf(out, "%s\n", text);
}

void print_cast_table(FILE *out, const json_t *report, bool all) {
    bool any_converted = json_array_size(json_object_get(report, "tensors")) > 0;
    if (any_converted)
        print_converted(out, report, all);
    for (size_t reason = 0; reason < sizeof reasons / sizeof reasons[0]; reason++)
        print_kept(out, json_object_get(report, "kept"), reason, all);
    print_dropped(out, json_object_get(report, "dropped"), all);
    uint64_t before = (uint64_t)number_of(json_object_get(report, "size"), "before");
    uint64_t after = (uint64_t)number_of(json_object_get(report, "size"), "after");
    fprintf(out, "\nThe weights took %s, and now take %s (%s).\n", shown_size(before).text,
            shown_size(after).text, shown_share(after, before).text);
    if (any_converted)
        print_wrapped(out, json_string_value(json_object_get(json_object_get(report, "verdict"), "text")));
}
