#include "folder/report.h"

#include "core/error.h"
#include "io/sink.h"

#include <stdlib.h>
#include <string.h>

static void append(json_report *report, const char *text, size_t size) {
    report->has_failed = report->has_failed || hansa_buffer_append(&report->text, text, size) != HANSA_OK;
}

static void append_text(json_report *report, const char *text) {
    append(report, text, strlen(text));
}

/* Delete is the one control character that Jansson lets through. It can stand only in a string. */
static int append_escaping_delete(const char *text, size_t size, void *report) {
    for (const char *found; (found = memchr(text, 0x7F, size));
         size -= (size_t)(found + 1 - text), text = found + 1) {
        append(report, text, (size_t)(found - text));
        append_text(report, "\\u007f");
    }
    append(report, text, size);
    return 0;
}

static void begin_member(json_report *report, const char *key) {
    append_text(report, !report->text.size ? "{\n  " : report->needs_comma ? ",\n  " : "\n  ");
    append_text(report, key ? "\"" : "  ");
    append_text(report, key ? key : "");
    append_text(report, key ? "\": " : "");
    report->needs_comma = true;
}

void hansa_report_add(json_report *report, const char *key, json_t *value) {
    begin_member(report, key);
    if (!value ||
        json_dump_callback(value, append_escaping_delete, report, JSON_ENCODE_ANY | JSON_ENSURE_ASCII))
        report->has_failed = true;
    json_decref(value);
}

void hansa_report_open_list(json_report *report, const char *key) {
    begin_member(report, key);
    append_text(report, "[");
    report->needs_comma = false;
}

void hansa_report_close_list(json_report *report) {
    append_text(report, report->needs_comma ? "\n  ]" : "]");
    report->needs_comma = true;
}

hansa_status hansa_report_finish(json_report *report, hansa_status status, hansa_sink *sink) {
    if (status == HANSA_OK && sink) {
        append_text(report, "\n}\n");
        status = report->has_failed ? FAIL_MEMORY("the report")
                                    : hansa_sink_write(sink, report->text.data, report->text.size);
    }
    hansa_buffer_free(&report->text);
    return status;
}

json_t *hansa_json_path(const char *path) {
    errno = 0;
    json_t *text = json_string(path);
    if (text || errno == ENOMEM)
        return text;
    size_t size = hansa_escape_text(path, strlen(path), NULL, 0) + 1;
    char *escaped = malloc(size);
    if (escaped && hansa_escape_text(path, strlen(path), escaped, size))
        text = json_string(escaped);
    free(escaped);
    return text;
}

json_t *hansa_json_shape(int32_t rank, const int64_t *shape) {
    json_t *lengths = json_array();
    for (int32_t axis = 0; axis < rank; axis++)
        if (json_array_append_new(lengths, json_integer(shape[axis])) != 0) {
            json_decref(lengths);
            return NULL;
        }
    return lengths;
}
