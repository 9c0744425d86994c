/* Text from a file, which has a size and no closing NUL. */
#ifndef HANSA_FORMATS_TEXT_H
#define HANSA_FORMATS_TEXT_H

#include <hansa/tensor.h>

#include <string.h>

static inline bool text_is(hansa_text text, const char *spelling) {
    return text.size == strlen(spelling) && memcmp(text.data, spelling, text.size) == 0;
}

/* Each of these two says whether the text has that end, and if so removes it. */
static inline bool cut_prefix(hansa_text *text, const char *prefix) {
    size_t size = strlen(prefix);
    if (size > text->size || memcmp(text->data, prefix, size) != 0)
        return false;
    *text = (hansa_text){text->data + size, text->size - size};
    return true;
}

static inline bool cut_suffix(hansa_text *text, const char *suffix) {
    size_t size = strlen(suffix);
    if (size > text->size || memcmp(text->data + text->size - size, suffix, size) != 0)
        return false;
    text->size -= size;
    return true;
}

/* False unless it is 1 to 18 decimal digits, which always fit an int64_t. */
static inline bool read_digits(hansa_text digits, uint64_t *number) {
    *number = 0;
    for (size_t i = 0; i < digits.size; i++) {
        if (digits.data[i] < '0' || digits.data[i] > '9')
            return false;
        *number = *number * 10 + (uint64_t)(digits.data[i] - '0');
    }
    return digits.size && digits.size <= 18;
}

#endif
