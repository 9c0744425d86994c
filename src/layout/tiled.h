/* Where a tiled format puts the elements of a plain tensor.
 *
 * Each index of the plain tensor is written in digits, and a format is an order of those digits. */
#ifndef HANSA_LAYOUT_TILED_H
#define HANSA_LAYOUT_TILED_H

#include "core/view.h"

#include <hansa/layout.h>

/* The axes that formats name. G counts the block-diagonal matrices of a grouped convolution. */
typedef enum letter { AXIS_N, AXIS_C, AXIS_D, AXIS_H, AXIS_W, AXIS_G, LETTERS } letter;

enum { MOST_DIGITS = 3, MOST_PLACES = 10 };

typedef struct plain_axes {
    int batch_rank; /* leading axes that the tiled tensor has too */
    int64_t lengths[LETTERS];
    int64_t strides[LETTERS];
} plain_axes;

/* A digit, as a part of one axis of the tiled shape. */
typedef struct digit_place {
    letter of;
    bool is_echo; /* repeats its letter's lowest digit, which puts the elements on a diagonal */
    int64_t radix;
    int axis;
} digit_place;

typedef struct tiled_layout {
    plain_axes plain;
    int64_t c0;
    int64_t groups;
    int64_t groups_per_matrix;
    bool joins_h_and_w;     /* W stands for h * W + w */
    bool is_sparse;         /* elements lie on a diagonal, so that most is padding */
    int64_t spans[LETTERS]; /* how much of each letter the elements reach */
    int place_count;
    digit_place places[MOST_PLACES]; /* the outermost is first */
    int rank;
    int64_t shape[HANSA_MAX_RANK];
} tiled_layout;

hansa_status hansa_tiled_layout(const tensor_view *plain, hansa_format plain_format, hansa_format format,
                                const hansa_layout_options *options, tiled_layout *layout);

/* The views have the layout's shapes and share no memory. The one written is not empty. */
void hansa_tile(hansa_context *context, const tiled_layout *layout, const tensor_view *tiled,
                const tensor_view *plain);
void hansa_untile(hansa_context *context, const tiled_layout *layout, const tensor_view *tiled,
                  const tensor_view *plain);

#endif
