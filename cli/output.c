#include "output.h"

#include <hansa.h>

#include <stdlib.h>
#include <string.h>
#include <wchar.h>

void require(int jansson_result) {
    if (jansson_result != 0)
        checked(NULL);
}

json_t *json_shape(int32_t rank, const int64_t *shape) {
    json_t *lengths = checked(json_array());
    for (int32_t axis = 0; axis < rank; axis++)
        require(json_array_append_new(lengths, json_integer(shape[axis])));
    return lengths;
}

/* The one control character that Jansson lets through. It can stand only in a string. */
static int write_escaping_delete(const char *text, size_t size, void *out) {
    for (const char *found; (found = memchr(text, 0x7F, size));
         size -= (size_t)(found + 1 - text), text = found + 1)
        fprintf(out, "%.*s\\u007f", (int)(found - text), text);
    fwrite(text, 1, size, out);
    return 0;
}

void print_json(FILE *out, const json_t *value) {
    json_dump_callback(value, write_escaping_delete, out, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    fputc('\n', out);
}

shown_text shown_json(const json_t *text) {
    shown_text result;
    hansa_escape_text(json_string_value(text), json_string_length(text), result.text, sizeof result.text);
    return result;
}

int columns_taken(const char *text) {
    wchar_t wide[sizeof(shown_text)];
    size_t length = mbstowcs(wide, text, sizeof wide / sizeof wide[0]);
    int columns = length == (size_t)-1 ? -1 : wcswidth(wide, length);
    return columns < 0 ? (int)strlen(text) : columns;
}

void print_cell(FILE *out, const char *text, int width, bool shortens) {
    /* The end of a name says the most, so it is the start that goes. */
    const char *dots = shortens && columns_taken(text) > width ? "..." : "";
    while (*dots && (columns_taken(text) + 3 > width || (*text & 0xC0) == 0x80))
        text++;
    int padding = width - columns_taken(text) - (int)strlen(dots);
    fprintf(out, "%s%s%*s  ", dots, text, padding > 0 ? padding : 0, "");
}
