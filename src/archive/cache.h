/* What the process keeps between reads of archives: chunks that were needed only in part, and idle decoders.
 * Any thread may call these, and any may fork meanwhile.
 *
 * A chunk has passed its hash before it comes here. So it stays right whatever becomes of the archive's file,
 * or of the base that it was made from. */
#ifndef HANSA_ARCHIVE_CACHE_H
#define HANSA_ARCHIVE_CACHE_H

#include "archive/decode.h"

enum {
    /* Chunks start with the smaller allowance, which is all that a pass over an archive needs. It grows only
     * when a chunk is wanted again that had to go before half of it had been used. */
    LEAST_CACHE_SIZE = 1 << 20,
    MOST_CACHE_SIZE = 32 << 20,
    MOST_IDLE_DECODERS_SIZE = 16 << 20
};

typedef struct chunk_key {
    const hansa_archive *archive;
    size_t number; /* of the record */
} chunk_key;

/* Copies a part of a chunk. False if the chunk is not there. */
bool hansa_cache_read(chunk_key key, size_t offset, uint8_t *out, size_t size);

/* Gives memory to decode a chunk into, where it can that of an older one. It must go to one of the next two.
 */
hansa_status hansa_cache_reserve(chunk_key key, size_t size, bool may_grow, uint8_t **content);
void hansa_cache_add(uint8_t *content, size_t used);
void hansa_cache_discard(uint8_t *content);

/* Lends a decoder to the calling thread. */
hansa_status hansa_borrow_decoder(const hansa_archive *archive, record_decoder **decoder);
void hansa_return_decoder(record_decoder *decoder);

/* Frees all that is kept for an archive, which no thread may be reading. */
void hansa_cache_forget(const hansa_archive *archive);

/* The memory that the chunks take. */
size_t hansa_cache_size(void);

#endif
