/* What a cast did to each tensor. */
#ifndef HANSA_CLI_CAST_REPORT_H
#define HANSA_CLI_CAST_REPORT_H

#include "options.h"

#include <jansson.h>
#include <stdio.h>

json_t *describe_conversion(const hansa_conversion *result);

/* As a table or as JSON, worst first. It takes some members out of the results. */
void show_damage(const options *settings, json_t *results, FILE *out);

#endif
