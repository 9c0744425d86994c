/* What is left when every known convention has claimed its tensors, and may still be part of another. */
#ifndef HANSA_CONVERT_STRAYS_H
#define HANSA_CONVERT_STRAYS_H

#include "convert/inventory.h"

/* Fails on the first tensor that would be ruined if it were cast as plain numbers. */
hansa_status hansa_refuse_strays(const inventory *list);

#endif
