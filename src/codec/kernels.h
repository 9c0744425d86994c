/* The inner loops of the planes codec. docs/format.md defines planes, ranks, tiers and groups. */
#ifndef HANSA_CODEC_KERNELS_H
#define HANSA_CODEC_KERNELS_H

#include "codec/payload.h"
#include "hash/hash.h"
#include "lookup/byte_map.h"
#include "runtime/isa.h"

enum {
    MAX_PLANES = 8,
    /* A tier kernel may touch this many bytes past the ranks that it passes on or takes back. */
    REST_SLACK = 64
};

/* How elements turn into byte planes. */
typedef struct plane_layout {
    unsigned width;    /* bytes per element: 1, 2, 4 or 8 */
    unsigned rotation; /* the top two bytes are first rotated left by this many bits, 0 to 7 */
} plane_layout;

/* A place among the offsets of a scaled chunk, whose elements have two bytes. It moves a stretch at a time.
 */
typedef struct offset_walk {
    const uint16_t *row;
    /* Those of this stretch. After the last column's come a stretch more from the first column again. */
    const uint16_t *columns;
    size_t stride;  /* of `columns`: 0 if all have one offset, and else 1 */
    ptrdiff_t left; /* in this row */
    size_t row_length;
} offset_walk;

/* A branch, because it follows a short pattern, and is cheaper than what would replace it. */
ALWAYS_INLINE void pass_stretch(offset_walk *walk) {
    walk->columns += STRETCH * walk->stride;
    walk->left -= STRETCH;
    if (__builtin_expect(walk->left <= 0, 0)) {
        walk->left += (ptrdiff_t)walk->row_length;
        walk->columns -= walk->row_length * walk->stride;
        walk->row++;
    }
}

/* Memory that a busy kernel fetches on the side, so many lines for each group that it codes. */
typedef struct side_fetch {
    const uint8_t *from;
    size_t lines_per_group;
} side_fetch;

/* A copy past the cache that a busy kernel makes on the side, of as many bytes as it writes itself. */
typedef struct side_copy {
    const uint8_t *from;
    uint8_t *to; /* aligned to a line */
} side_copy;

#define NO_FETCH ((side_fetch){NULL, 0})
#define NO_COPY ((side_copy){NULL, NULL})

/* Any count and alignment. With a map, the top plane is translated on the way, in the context of the one
 * below. With a walk, the planes are those of the elements less their offsets, and the walk moves on. With a
 * copy, the count must be whole groups. */
typedef void split_kernel(const uint8_t *elements, size_t count, plane_layout layout, const byte_map *map,
                          offset_walk *walk, uint8_t *const *planes);
typedef void join_kernel(const uint8_t *const *planes, size_t count, plane_layout layout, const byte_map *map,
                         offset_walk *walk, uint8_t *elements, side_copy copy);

/* Packs one digit of each rank of whole groups. Appends what remains of each rank that escapes to `rest`, and
 * returns their number. */
typedef size_t encode_tier_kernel(const uint8_t *ranks, size_t groups, tier step, uint8_t *packed,
                                  uint8_t *rest, side_fetch fetch);

/* The inverse. Returns how many bytes it took from `rest`, which is at most one per rank. */
typedef size_t decode_tier_kernel(const uint8_t *packed, size_t groups, tier step, const uint8_t *rest,
                                  uint8_t *ranks);

/* read_tiers() refuses any other. */
static inline bool tier_is_valid(tier step) {
    return step.bits + step.scale <= 8 && step.escape_bits < step.bits && (step.last || step.bits < 8);
}

/* Nearly every chunk of bfloat16 has this layout, a raw low plane, and this first tier above it. */
#define USUAL_LAYOUT ((plane_layout){2, 1})
#define USUAL_TIER ((tier){.bits = 2})

static inline bool is_usual(plane_layout layout, tier first, const byte_map *map) {
    return layout.width == USUAL_LAYOUT.width && layout.rotation == USUAL_LAYOUT.rotation &&
           first.bits == USUAL_TIER.bits && !first.escape_bits && !first.last && map->sections == 1;
}

typedef struct usual_encoder {
    uint8_t *raw, *packed, *rest;
    const byte_map *map; /* of one section */
    offset_walk *walk;
    block_hash *hash;
    size_t ahead; /* each line that lies so far after an element is fetched */
} usual_encoder;

typedef struct usual_decoder {
    const uint8_t *raw, *packed, *rest;
    const byte_map *map; /* of one section, from 0 */
    offset_walk *walk;
    block_hash *hash;
} usual_decoder;

/* For those, one loop that does the work of add_blocks, split and encode_tier, and one for the way back. Each
 * moves its coder on. The elements must fill whole blocks of the hash. */
typedef void encode_usual_kernel(usual_encoder *encoder, const uint8_t *elements, size_t count);
typedef void decode_usual_kernel(usual_decoder *decoder, size_t count, uint8_t *elements, side_copy copy);

typedef void copy_kernel(uint8_t *to, const uint8_t *from, size_t size);

typedef struct codec_kernels {
    split_kernel *split;
    join_kernel *join;
    translate_kernel *translate;
    encode_tier_kernel *encode_tier;
    decode_tier_kernel *decode_tier;
    encode_usual_kernel *encode_usual;
    decode_usual_kernel *decode_usual;
    /* memcpy, for output that will not be read soon. stream_fence() must follow. */
    copy_kernel *copy_past_cache;
} codec_kernels;

DECLARE_KERNELS(const codec_kernels, hansa_codec_kernels);

static inline const codec_kernels *codec_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_codec_kernels);
}

#endif
