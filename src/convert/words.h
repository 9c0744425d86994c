/* The parts of a tensor's name, and the lists of words that the tables hold. */
#ifndef HANSA_CONVERT_WORDS_H
#define HANSA_CONVERT_WORDS_H

#include "core/error.h"
#include "core/name_table.h"
#include "formats/tensor_list.h"

/* NULL gives an empty text. */
static inline hansa_text text_from(const char *text) {
    return text ? (hansa_text){text, strlen(text)} : (hansa_text){"", 0};
}

static inline bool same_text(hansa_text a, hansa_text b) {
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

static inline bool text_is(hansa_text text, const char *other) {
    return same_text(text, text_from(other));
}

static inline hansa_text text_after(hansa_text text, size_t skipped) {
    return (hansa_text){text.data + skipped, text.size - skipped};
}

static inline bool text_starts_with(hansa_text text, hansa_text start) {
    return text.size >= start.size && memcmp(text.data, start.data, start.size) == 0;
}

static inline bool text_ends_with(hansa_text text, const char *end) {
    return text.size >= strlen(end) && text_is(text_after(text, text.size - strlen(end)), end);
}

static inline hansa_text text_without(hansa_text text, const char *end) {
    return (hansa_text){text.data, text.size - strlen(end)};
}

/* For a message. */
#define SHOWN(name) hansa_printable_text((name).data, (name).size).text

/* What follows the last dot, and what stands before it. */
hansa_text hansa_last_part(hansa_text name);
hansa_text hansa_layer_of(hansa_text name);

/* Makes a weight's name and a convention's ending the two halves of the companion's name. False if the ending
 * takes the place of ".weight", and the name has none. */
bool hansa_fit_ending(hansa_text *name, hansa_text *ending);

/* Takes the next of the pieces that the separator divides. False if none is left. */
bool hansa_take_piece(hansa_text *rest, char separator, hansa_text *piece);

bool hansa_is_number(hansa_text text);

/* A list is words with a space between them, or NULL. */
#define FOR_EACH_WORD(word, list)                                                                            \
    for (hansa_text word, word##_rest = text_from(list); hansa_take_piece(&word##_rest, ' ', &(word));)

bool hansa_is_among(hansa_text text, const char *list);
bool hansa_contains_any(hansa_text text, const char *list);

/* Whether the name's last parts are those of a word, in which # stands for a number. The word * fits all. */
bool hansa_ends_as_any(hansa_text name, const char *list);

/* Whether it lies in one of a numbered list of blocks, as in layers.7.up. */
bool hansa_is_in_stack(hansa_text layer);

/* The name up to and with its part "experts", if more follows; or else nothing. */
hansa_text hansa_experts_of(hansa_text name);

hansa_status hansa_note_number(name_table *table, hansa_text key, size_t number);
bool hansa_find_number(const name_table *table, hansa_text key, size_t *number);

static inline bool table_has(const name_table *table, hansa_text key) {
    return hansa_table_get(table, key) != NULL;
}

#endif
