/* Whether tiles that nothing states can be the usual ones, as in the files that Hansa once wrote with no
 * record of them. Where the counts of scales allow another size too, the values have to tell. */
#ifndef HANSA_CONVERT_TILE_EVIDENCE_H
#define HANSA_CONVERT_TILE_EVIDENCE_H

#include "convert/inventory.h"

/* Reads each weight whose tiles are assumed, and refuses the model unless they bear that out. */
hansa_status hansa_check_assumed_tiles(const inventory *list);

#endif
