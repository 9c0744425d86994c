#include "histogram.h"

#include "messages.h"
#include "system.h"

#include <hansa.h>

#include <math.h>
#include <stdio.h>

enum { LOWEST_OCTAVE = -149, MOST_ROWS = 48 };

/* Each holds the octaves from 2^least to 2^greatest, and has its full precision in some of them. */
static const struct marked_type {
    hansa_dtype dtype;
    const char *heading;
    int least, least_precise, greatest_precise, greatest;
} types[] = {{HANSA_FLOAT16, "fp16", -24, -14, 15, 15},
             {HANSA_FLOAT8_E4M3FN, "e4m3", -9, -6, 8, 8},
             {HANSA_FLOAT8_E5M2, "e5m2", -16, -14, 15, 15},
             {HANSA_HIFLOAT8, "hif8", -22, -3, 3, 15}};

enum { TYPE_COUNT = sizeof types / sizeof types[0] };

static json_int_t number_of(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static double count_between(const json_t *histogram, int low, int high) {
    const json_t *octaves = json_object_get(histogram, "octaves");
    double count = 0;
    for (size_t i = 0; i < json_array_size(octaves); i++) {
        json_int_t exponent = number_of(json_array_get(octaves, i), "exponent");
        count +=
            exponent >= low && exponent <= high ? (double)number_of(json_array_get(octaves, i), "values") : 0;
    }
    return count;
}

static short_text share_of(double count, const json_t *histogram) {
    double share = 100 * count / (double)number_of(histogram, "values");
    short_text text = {""};
    if (count > 0)
        snprintf(text.text, sizeof text.text, share < 0.01 ? "<0.01%%" : "%.2f%%", share);
    return text;
}

/* Any count at all leaves a mark. */
static void draw_row(const json_t *histogram, int low, int high, double tallest, int bar_width) {
    double count = count_between(histogram, low, high);
    short_text power;
    snprintf(power.text, sizeof power.text, "%s2^%d",
             low < high && low == LOWEST_OCTAVE ? "< "
             : low < high                       ? ">="
                                                : "",
             low == LOWEST_OCTAVE ? high + 1 : low);
    printf("%-8s%8.2g  ", power.text, ldexp(1, low == LOWEST_OCTAVE ? high + 1 : low));
    for (const struct marked_type *type = types; type < types + TYPE_COUNT; type++)
        printf("  %c  ", low < type->least || high > type->greatest                   ? ' '
                         : low < type->least_precise || high > type->greatest_precise ? ':'
                                                                                      : '|');
    int length = (int)lround(count / tallest * bar_width);
    printf("%7s %s", share_of(count, histogram).text, count > 0 && !length ? "." : "");
    for (int i = 0; i < length; i++)
        putchar('#');
    putchar('\n');
}

/* Octaves far outside every type share a row at each end. */
static void draw_rows(const json_t *histogram) {
    enum { LABELS_WIDTH = 46, FIRST = -27, LAST = FIRST + MOST_ROWS - 3 };
    const json_t *octaves = json_object_get(histogram, "octaves");
    int lowest = (int)number_of(json_array_get(octaves, 0), "exponent");
    int highest = (int)number_of(json_array_get(octaves, json_array_size(octaves) - 1), "exponent");
    double tallest = fmax(count_between(histogram, LOWEST_OCTAVE, FIRST - 1),
                          count_between(histogram, LAST + 1, INT16_MAX));
    for (int octave = FIRST; octave <= LAST; octave++)
        tallest = fmax(tallest, count_between(histogram, octave, octave));
    int columns = terminal_columns(stdout);
    int bar_width = columns > LABELS_WIDTH + 10 ? columns - LABELS_WIDTH - 1 : 10;
    printf("%-18s", "magnitude from");
    for (size_t i = 0; i < TYPE_COUNT; i++)
        printf("%s ", types[i].heading);
    printf("%7s\n", "share");
    if (highest > LAST)
        draw_row(histogram, LAST + 1, INT16_MAX, tallest, bar_width);
    for (int octave = highest < LAST ? highest : LAST; octave >= lowest && octave >= FIRST; octave--)
        draw_row(histogram, octave, octave, tallest, bar_width);
    if (lowest < FIRST)
        draw_row(histogram, LOWEST_OCTAVE, FIRST - 1, tallest, bar_width);
    puts("\n| the type has its full precision there; : less; blank, it is out of range\n");
}

void draw_histogram(const json_t *histogram) {
    if (json_array_size(json_object_get(histogram, "octaves")))
        draw_rows(histogram);
    printf("%-22s%20s  %20s\n", "with no scale, in", "would overflow", "would become zero");
    for (size_t i = 0; i < TYPE_COUNT; i++) {
        const json_t *fit =
            json_object_get(json_object_get(histogram, "types"), hansa_dtype_name(types[i].dtype));
        json_int_t over = number_of(fit, "overflowed");
        json_int_t under = number_of(fit, "underflowed");
        printf("%-22s%12lld %7s  %12lld %7s\n", hansa_dtype_name(types[i].dtype), over,
               share_of((double)over, histogram).text, under, share_of((double)under, histogram).text);
    }
    printf("\n%lld values, of which %lld are zero and %lld not finite\n", number_of(histogram, "values"),
           number_of(histogram, "zeros"), number_of(histogram, "not_finite"));
}
