/* The header of a safetensors file: eight bytes of length, then JSON that places each tensor. */
#ifndef HANSA_FORMATS_SAFETENSORS_H
#define HANSA_FORMATS_SAFETENSORS_H

#include "formats/formats.h"

enum {
    SAFETENSORS_LENGTH_SIZE = 8,
    /* The same limit as the format's own reader has. */
    SAFETENSORS_MAX_JSON_SIZE = 100000000,
    LONGEST_HEADER_PIECE = 1 << 20 /* a name, or what is said of one tensor */
};

/* What errors call it. */
#define HEADER_SUBJECT "the safetensors header"

#define METADATA_KEY ((hansa_text){"__metadata__", sizeof "__metadata__" - 1})

#endif
