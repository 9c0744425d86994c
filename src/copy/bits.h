/* Copies of units that are not whole bytes. */
#ifndef HANSA_COPY_BITS_H
#define HANSA_COPY_BITS_H

#include "copy/planner.h"

/* Copies each unit in the space's order, and keeps the bits around it. */
void hansa_copy_bits(const copy_job *job);

#endif
