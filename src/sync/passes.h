/* The one pass that each side makes over a piece of the weights. Each adds the piece's share to the hashes.
 */
#ifndef HANSA_SYNC_PASSES_H
#define HANSA_SYNC_PASSES_H

#include "sync/piece.h"

/* Fills a piece of a dense view from `given`, which has its shape. */
hansa_status hansa_piece_copy(sync_hand *hand, const tensor_view *given, piece_place held, uint64_t *hash);

/* The same, but it leaves the changes with the hand, and counts them. If it fails, it has changed nothing. */
hansa_status hansa_piece_compare(sync_hand *hand, const tensor_view *given, piece_place held, size_t *count,
                                 uint64_t *hash);

typedef struct hash_pair {
    uint64_t before, after;
} hash_pair;

/* Makes the changes that the hand holds, and saves the values that they replace. With no room for those, it
 * only hashes. If it fails, it has changed nothing. */
hansa_status hansa_piece_patch(sync_hand *hand, piece_place place, message_kind kind, uint8_t *old_values,
                               hash_pair *hashes);

#endif
