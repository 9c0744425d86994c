/* The size of the tiles that a weight's float scales are for. Their count seldom tells: a matrix of 192 rows
 * has two rows of tiles whether they are 96 or 128 high. */
#ifndef HANSA_CONVERT_TILES_H
#define HANSA_CONVERT_TILES_H

#include "convert/settings.h"

/* `targets` is compressed-tensors' list of the layers that have such tiles, or NULL for all. */
hansa_status hansa_state_tile(stored_settings *settings, int32_t rows, int32_t columns,
                              const json_t *targets);

/* A file has this in its metadata if Hansa wrote it with tiles that the shapes do not tell. */
#define RECORDED_TILE_KEY "hansa.tile"

hansa_status hansa_read_recorded_tile(const json_t *record, int32_t tile[2]);

/* Sets *record, if it is NULL and a reader of this matrix would need one. */
hansa_status hansa_record_tile(const int64_t sides[2], const quant_scheme *quant, json_t **record);

typedef struct tiled_matrix {
    hansa_text layer;
    int64_t sides[2];          /* rows and columns */
    int64_t counts[2];         /* of scales along each */
    int32_t recorded[2];       /* the size that its file gives, or zeros */
    bool may_have_usual_tiles; /* 128 by 128 is assumed, for its values to bear out, where the counts allow
                                  more */
} tiled_matrix;

typedef struct found_tile {
    int32_t sides[2];
    bool is_assumed; /* the usual size, which nothing states */
    bool is_unusual; /* the usual size would not fit */
} found_tile;

hansa_status hansa_find_tile(const stored_settings *settings, const tiled_matrix *matrix, found_tile *found);

/* Says that the size of a matrix's tiles cannot be told. */
hansa_status hansa_refuse_unstated_tile(void);

#endif
