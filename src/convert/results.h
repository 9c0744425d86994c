/* What a cast did to each tensor. */
#ifndef HANSA_CONVERT_RESULTS_H
#define HANSA_CONVERT_RESULTS_H

#include "folder/report.h"

#include <hansa/convert.h>

/* Each result owns its shape and its name, which ends in a NUL. Zero the list to begin. */
typedef struct result_list {
    buffer memory;
    json_t *dropped;                  /* names; NULL while there are none */
    uint64_t size_before, size_after; /* of the files of weights, uncompressed */
} result_list;

static inline hansa_conversion *results_in(const result_list *list) {
    return (hansa_conversion *)list->memory.data;
}

static inline size_t result_count(const result_list *list) {
    return list->memory.size / sizeof(hansa_conversion);
}

hansa_status hansa_add_result(result_list *list, const hansa_conversion *result);
hansa_status hansa_add_dropped(result_list *list, hansa_text name);
void hansa_results_free(result_list *list);

/* Sorts them, worst first. */
void hansa_report_results(result_list *list, json_report *report);

#endif
