#include "json_file.h"

#include "report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MARK "\"\\u0000\\u0001"
#define NUMBER_LETTERS "0123456789+-.eE"

/* The length of a number to be carried that starts here, or 0. */
static size_t carried_length(const char *text) {
    enum { LONGEST_INTEGER = 18 };
    for (const char *const *word = (const char *[]){"Infinity", "-Infinity", "NaN", NULL}; *word; word++)
        if (strncmp(text, *word, strlen(*word)) == 0)
            return strlen(*word);
    size_t length = strspn(text, NUMBER_LETTERS);
    char *end = NULL;
    strtod(text, &end);
    return end == text + length && (length > LONGEST_INTEGER || strspn(text, "-0123456789") < length) ? length
                                                                                                      : 0;
}

static void mark_numbers(const char *text, FILE *out) {
    bool in_string = false;
    while (*text) {
        size_t length = in_string ? 0 : carried_length(text);
        if (length) {
            fprintf(out, MARK "%.*s\"", (int)length, text);
        } else {
            in_string ^= *text == '"';
            length = in_string ? 1U + (text[0] == '\\' && text[1]) : strspn(text, NUMBER_LETTERS);
            length += !length;
            fwrite(text, 1, length, out);
        }
        text += length;
    }
}

json_t *load_json_object(const char *path) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        fail_system(path, "cannot open");
        return NULL;
    }
    char *text = NULL;
    char *marked = NULL;
    size_t size = 0;
    ssize_t length = getdelim(&text, &size, '\0', file);
    bool was_read = (!ferror(file) && (length >= 0 || feof(file))) || fail_system(path, "cannot read");
    fclose(file);
    if (!was_read) {
        free(text);
        return NULL;
    }
    FILE *out = checked(open_memstream(&marked, &size));
    if (length > 0)
        mark_numbers(text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0), out);
    fclose(out);
    json_error_t error;
    json_t *content = json_loads(checked(marked), JSON_ALLOW_NUL, &error);
    free(text);
    free(marked);
    if (json_is_object(content))
        return content;
    if (content)
        fail(path, "this is not a JSON object");
    else
        fail(path, "this is not valid JSON in UTF-8: line %d: %s", error.line, shown(error.text).text);
    json_decref(content);
    return NULL;
}

char *json_file_text(const json_t *content) {
    char *text = checked(json_dumps(content, JSON_INDENT(2)));
    char *to = text;
    for (const char *from = text; *from;) {
        bool is_marked = strncmp(from, MARK, strlen(MARK)) == 0;
        from += is_marked ? strlen(MARK) : 0;
        size_t length = is_marked ? strcspn(from, "\"") : 1U + (*from == '\\');
        to = (char *)memmove(to, from, length) + length;
        from += length + is_marked;
    }
    *to = '\0';
    return text;
}
