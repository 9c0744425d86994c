/* Finding the convention by which a tensor is scaled. */
#ifndef HANSA_CONVERT_RECOGNIZE_H
#define HANSA_CONVERT_RECOGNIZE_H

#include "convert/inventory.h"

/* Tiles of scales that SCALES_IN_TILES describes. */
enum { SCALE_TILE_ROWS = 128, SCALE_TILE_COLUMNS = 4 };

/* If one fits, fills in the weight and claims its companions. If none does, they stay unexplained. */
hansa_status hansa_recognize(inventory *list, weight *tensor);

#endif
