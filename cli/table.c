#include "table.h"

#include <hansa.h>

#include <stdlib.h>
#include <string.h>

shown_text shown_json(const json_t *text) {
    shown_text result;
    hansa_escape_text(json_string_value(text), json_string_length(text), result.text, sizeof result.text);
    return result;
}

shown_text shown_shape(const json_t *shape) {
    shown_text result = {""};
    json_dumpb(shape, result.text, sizeof result.text - 1, 0);
    return result;
}

void print_cell(FILE *out, const char *text, int width, bool shortens) {
    /* The end of a name says the most, so it is the start that goes. */
    const char *dots = shortens && columns_taken(text) > width ? "..." : "";
    while (*dots && (columns_taken(text) + 3 > width || (*text & 0xC0) == 0x80))
        text++;
    int padding = width - columns_taken(text) - (int)strlen(dots);
    fprintf(out, "%s%s%*s  ", dots, text, padding > 0 ? padding : 0, "");
}
