#include "core/bytes.h"

#include <hansa/status.h>

#include <stdio.h>

static bool steers_terminal(uint32_t code) {
    bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
    bool line_or_direction = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    return control || line_or_direction;
}

/* The length of the character at `text` if it may be shown as it is, else 0. The C library's decoder is of no
 * use here, because it follows the host program's locale. */
static size_t harmless_length(const uint8_t *text, size_t size) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return !steers_terminal(text[0]);
    size_t length = (size_t)__builtin_clz(~((uint32_t)text[0] << 24));
    if (length < 2 || length > 4 || length > size)
        return 0;
    uint32_t code = text[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3FU);
    }
    bool valid = code >= smallest[length] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
    return valid && !steers_terminal(code) ? length : 0;
}

size_t hansa_escape_text(const char *text, size_t size, char *out, size_t capacity) {
    size_t total = 0;
    size_t written = 0;
    for (size_t i = 0; i < size;) {
        char escape[sizeof "\\xNN"];
        const char *piece = text + i;
        size_t length = harmless_length((const uint8_t *)piece, size - i);
        i += length ? length : 1;
        if (*piece == '\\') {
            piece = "\\\\";
            length = 2;
        } else if (!length) {
            length = (size_t)snprintf(escape, sizeof escape, "\\x%02x", (uint8_t)*piece);
            piece = escape;
        }
        total += length;
        if (total < capacity) {
            memcpy(out + written, piece, length);
            written = total;
        }
    }
    if (capacity)
        out[written] = '\0';
    return total;
}
