/* UTF-8. The C library's decoder is of no use here, because it follows the host program's locale. */
#ifndef HANSA_CORE_UTF8_H
#define HANSA_CORE_UTF8_H

#include <stddef.h>
#include <stdint.h>

/* Returns the length of the first character of a text that is not empty, or 0 if it is invalid. */
size_t hansa_decode_utf8(const uint8_t *text, size_t size, uint32_t *code);

/* Turns each byte that belongs to no valid character into '?'. */
void hansa_mend_utf8(char *text, size_t size);

#endif
