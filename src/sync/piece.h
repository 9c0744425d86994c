/* One piece of a tensor, to and from its payload. */
#ifndef HANSA_SYNC_PIECE_H
#define HANSA_SYNC_PIECE_H

#include "sync/crew.h"
#include "sync/message.h"

/* Where a piece lies in a tensor. */
typedef struct piece_place {
    const tensor_view *view;
    size_t offset;
    size_t size;
} piece_place;

static inline piece_place place_of_piece(const tensor_view *view, size_t piece) {
    return (piece_place){view, piece * PIECE_SIZE, size_of_piece(view->nbytes, piece)};
}

/* Codes the `count` changes that the hand holds. */
hansa_status hansa_changes_encode(sync_hand *hand, const dtype_info *type, message_kind kind, size_t count,
                                  buffer *payload);

/* Leaves the places and the values, or addends, with the hand. The piece has `size` bytes. */
hansa_status hansa_changes_decode(sync_hand *hand, const message_piece *piece, size_t size, size_t width,
                                  message_kind kind);

/* Puts the old values back. It cannot fail with the hand that coded or decoded the piece. */
void hansa_changes_undo(sync_hand *hand, const message_piece *piece, piece_place place, uint8_t *old_values);

/* The same for the places that the hand holds. */
void hansa_changes_restore(sync_hand *hand, piece_place place, uint8_t *old_values);

/* For a snapshot. The view is dense. */
hansa_status hansa_spans_encode(sync_hand *hand, piece_place place, buffer *payload);

/* Adds the piece's share to *hash. Unless it `writes`, it only checks; the same hand can then write it with
 * no failure. */
hansa_status hansa_spans_decode(sync_hand *hand, const message_piece *piece, piece_place place, bool writes,
                                uint64_t *hash);

#endif
