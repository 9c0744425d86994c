#include "core/utf8.h"

size_t hansa_decode_utf8(const uint8_t *text, size_t size, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = text[0];
    if (text[0] < 0x80)
        return 1;
    size_t length = (size_t)__builtin_clz(~((uint32_t)text[0] << 24));
    if (length < 2 || length > 4 || length > size)
        return 0;
    *code &= 0x7FU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3FU);
    }
    return *code >= smallest[length] && *code <= 0x10FFFF && (*code < 0xD800 || *code > 0xDFFF) ? length : 0;
}

void hansa_mend_utf8(char *text, size_t size) {
    for (size_t at = 0; at < size;) {
        size_t length = hansa_decode_utf8((const uint8_t *)text + at, size - at, &(uint32_t){0});
        if (!length)
            text[at++] = '?';
        at += length;
    }
}
