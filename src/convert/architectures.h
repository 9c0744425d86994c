/* What loaders make of the tensors in a file, which the file itself does not say. */
#ifndef HANSA_CONVERT_ARCHITECTURES_H
#define HANSA_CONVERT_ARCHITECTURES_H

#include "convert/settings.h"

/* All but the name are lists of words. Layers are given by the endings of their names in the file. */
typedef struct architecture {
    const char *name;       /* transformers' model_type, or diffusers' class */
    const char *prefixes;   /* which a loader adds to every name or takes off, to suit the class that loads */
    const char *parts;      /* the types of its usual parts, for which this row speaks too */
    const char *linear;     /* layers that can be scaled, beside the common ones */
    const char *never;      /* those that only look so: embeddings, tied or split layers, or float32 ones */
    const char *unpacked;   /* all, if the loader would lose a kept weight among 4-bit ones */
    const char *direct;     /* the model reads their `weight` itself, so FP8 in tiles would stay unscaled */
    const char *tiles_only; /* all, if it does not load with compressed-tensors */
    const char *unloadable; /* all, if the loader fails on any scaled format */
    const char *unchecked;  /* all, if the architecture could not be built to find these out */
    const char *unstored;   /* linear layers, by their loaded names, that have no plain twin in the file */
    const char *renames;    /* OLD>NEW for the start of a name, or of what follows a number in it */
    const char *float32;    /* pieces of the names of tensors that stay so in a 16-bit model */
    const char *float32_beside_float16;
} architecture;

enum { MOST_NESTED_TYPES = 8 };

/* A model of several parts has a type for each. Zeroed, nothing is known. */
typedef struct model_kind {
    const architecture *rows[MOST_NESTED_TYPES];
    size_t row_count;
    bool has_model_type; /* known or not */
    bool has_own_row;    /* and that is the first */
    bool computes_in_16_bits;
} model_kind;

/* `config` may be NULL. */
model_kind hansa_kind_of(const json_t *config);

/* Whether any row's list, at that offset, has an ending of the layer's name. */
bool hansa_any_row_lists(const model_kind *kind, size_t offset, hansa_text layer);
#define ROWS_LIST(kind, field, layer) hansa_any_row_lists(kind, offsetof(architecture, field), layer)

bool hansa_is_common_linear(hansa_text layer);

#endif
