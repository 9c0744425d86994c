/* The drawing of how a model's magnitudes are spread. */
#ifndef HANSA_CLI_HISTOGRAM_H
#define HANSA_CLI_HISTOGRAM_H

#include <jansson.h>

void draw_histogram(const json_t *histogram);

#endif
