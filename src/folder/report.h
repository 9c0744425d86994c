/* A JSON report, written piece by piece: a tree of one with 100,000 tensors would take ten times its text. */
#ifndef HANSA_FOLDER_REPORT_H
#define HANSA_FOLDER_REPORT_H

#include "core/buffer.h"

#include <hansa/io.h>

#include <jansson.h>

/* It is one object. Zero it to begin. Running out of memory shows only at the end. */
typedef struct json_report {
    buffer text;
    bool needs_comma;
    bool has_failed;
} json_report;

/* Takes the value over, and NULL for one that could not be made. In a list the key is NULL. */
void hansa_report_add(json_report *report, const char *key, json_t *value);

/* Lists do not nest. */
void hansa_report_open_list(json_report *report, const char *key);
void hansa_report_close_list(json_report *report);

/* Writes it if `status` is a success and there is a sink, and frees it. */
hansa_status hansa_report_finish(json_report *report, hansa_status status, hansa_sink *sink);

/* JSON must be UTF-8, which a file's name need not be. Such a one is escaped. */
json_t *hansa_json_path(const char *path);

json_t *hansa_json_shape(int32_t rank, const int64_t *shape);

#endif
