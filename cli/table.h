/* Pieces of the tables that are drawn from the library's reports. */
#ifndef HANSA_CLI_TABLE_H
#define HANSA_CLI_TABLE_H

#include "messages.h"
#include "system.h"

#include <jansson.h>
#include <stdio.h>

/* A string, escaped for the terminal. */
shown_text shown_json(const json_t *text);

shown_text shown_shape(const json_t *shape);

/* Pads the text to the width, and adds the gap after a column. A longer one overflows, unless it may be
 * shortened. */
void print_cell(FILE *out, const char *text, int width, bool shortens);

#endif
