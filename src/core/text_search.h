/* What only the GNU C library has of searching and comparing text. */
#ifndef HANSA_CORE_TEXT_SEARCH_H
#define HANSA_CORE_TEXT_SEARCH_H

#include <stddef.h>

#define DIGITS "0123456789"

/* Each gives NULL if there is no match. */
const char *hansa_find_bytes(const char *text, size_t size, const char *wanted, size_t wanted_size);
const char *hansa_find_in_any_case(const char *text, const char *wanted);

/* The order of strverscmp(): "part9" comes before "part10". Digits that start with a zero are a fraction, so
 * that 000 < 00 < 01 < 010 < 09 < 0 < 1. The order of a shared folder's files rests on it. */
int hansa_compare_numbered(const char *a, const char *b);

#endif
