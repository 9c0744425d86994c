/* Pieces of the results that commands print. */
#ifndef HANSA_CLI_OUTPUT_H
#define HANSA_CLI_OUTPUT_H

#include "report.h"

#include <jansson.h>
#include <stdio.h>

/* For a Jansson call that fails only for want of memory. */
void require(int jansson_result);

json_t *json_shape(int32_t rank, const int64_t *shape);
void print_json(FILE *out, const json_t *value);

/* A string, escaped for the terminal. */
shown_text shown_json(const json_t *text);

int columns_taken(const char *text);

/* Pads the text to the width, and adds the gap after a column. A longer one overflows, unless it may be
 * shortened. */
void print_cell(FILE *out, const char *text, int width, bool shortens);

#endif
