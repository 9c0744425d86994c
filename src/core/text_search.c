#include "core/text_search.h"

#include "core/bytes.h"

#include <strings.h>

const char *hansa_find_bytes(const char *text, size_t size, const char *wanted, size_t wanted_size) {
    for (size_t at = 0; at + wanted_size <= size; at++)
        if (!wanted_size || (text[at] == *wanted && memcmp(text + at, wanted, wanted_size) == 0))
            return text + at;
    return NULL;
}

const char *hansa_find_in_any_case(const char *text, const char *wanted) {
    for (size_t size = strlen(wanted); strncasecmp(text, wanted, size) != 0; text++)
        if (!*text)
            return NULL;
    return text;
}

int hansa_compare_numbered(const char *a, const char *b) {
    size_t same = 0;
    while (a[same] && a[same] == b[same])
        same++;
    size_t start = same;
    while (start && strchr(DIGITS, a[start - 1]))
        start--;
    size_t a_digits = strspn(a + start, DIGITS);
    size_t b_digits = strspn(b + start, DIGITS);
    if (a_digits && b_digits && a[start] != '0' && b[start] != '0' && a_digits != b_digits)
        return compare_u64(a_digits, b_digits);
    size_t shared = same - start;
    bool has_only_zeros = shared && strspn(a + start, "0") >= shared;
    if (has_only_zeros && (a_digits == shared) != (b_digits == shared))
        return a_digits == shared ? 1 : -1;
    return (unsigned char)a[same] - (unsigned char)b[same];
}
