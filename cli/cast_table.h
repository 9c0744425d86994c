/* The text form of cast's report. */
#ifndef HANSA_CLI_CAST_TABLE_H
#define HANSA_CLI_CAST_TABLE_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

void print_cast_table(FILE *out, const json_t *report, bool all);

#endif
