/* What a model's configs say of its stored weights. Each setting is understood, or refused by name. */
#ifndef HANSA_CONVERT_SETTINGS_H
#define HANSA_CONVERT_SETTINGS_H

#include "convert/conventions.h"
#include "convert/words.h"
#include "os/pattern.h"

#define FOR_EACH_MEMBER(member, object)                                                                      \
    for (void *(member) = json_object_iter((json_t *)(object)); (member);                                    \
         (member) = json_object_iter_next((json_t *)(object), member))

static inline hansa_text member_key(void *member) {
    return text_from(json_object_iter_key(member));
}

/* Empty for anything but a string. */
static inline hansa_text json_text(const json_t *value) {
    return json_is_string(value) ? (hansa_text){json_string_value(value), json_string_length(value)}
                                 : text_from("");
}

enum { MOST_STATED_TILES = 64 };

typedef struct stated_tile {
    int32_t rows, columns;
    name_table names;     /* of the layers that it is for */
    os_pattern *patterns; /* for more such names */
    size_t pattern_count;
    bool is_for_all;        /* that no other names */
    bool has_unread_target; /* a pattern that only Python can match */
} stated_tile;

/* Zero it to begin. */
typedef struct stored_settings {
    unsigned programs; /* a bit for each whose settings were found */
    bool bytes_are_hifloat8;
    bool scales_are_exponents; /* even those of type U8 for tiles */
    bool has_smoothing;
    bool scales_caches;
    stated_tile tiles[MOST_STATED_TILES];
    size_t tile_count;
} stored_settings;

/* Each adds to the settings. A config holds them under SETTINGS_KEYS, and a side file is all settings. */
hansa_status hansa_read_config_settings(const json_t *config, stored_settings *settings);
hansa_status hansa_read_settings(const json_t *object, stored_settings *settings);
void hansa_settings_free(stored_settings *settings);

/* Takes them out of a config that has been read. */
void hansa_remove_settings(json_t *config);
/* From one object, which may be NULL. */
void hansa_remove_method_names(json_t *object);

bool hansa_is_side_file(const stored_settings *settings, const char *name);

/* Null, false, or with nothing in it. */
bool hansa_is_empty_setting(const json_t *value);

#endif
