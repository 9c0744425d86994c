/* The text form of info's report. */
#ifndef HANSA_CLI_INFO_TABLE_H
#define HANSA_CLI_INFO_TABLE_H

#include <jansson.h>

void print_info_tables(json_t *report);

#endif
