/* Telling 8-bit weights from codes whose scales lie where no name leads, as in a side file. */
#ifndef HANSA_CONVERT_BARE_CODES_H
#define HANSA_CONVERT_BARE_CODES_H

#include "convert/inventory.h"

/* Refuses a layer's matrix whose values are spread up to the largest of their type, as only scaling makes
 * them. */
hansa_status hansa_check_not_codes(const inventory *list, const weight *tensor);

#endif
