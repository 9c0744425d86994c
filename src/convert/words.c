#include "convert/words.h"

#include "core/text_search.h"

hansa_text hansa_last_part(hansa_text name) {
    size_t start = name.size;
    while (start && name.data[start - 1] != '.')
        start--;
    return start ? text_after(name, start) : name;
}

hansa_text hansa_layer_of(hansa_text name) {
    size_t start = name.size - hansa_last_part(name).size;
    return (hansa_text){name.data, start ? start - 1 : 0};
}

bool hansa_fit_ending(hansa_text *name, hansa_text *ending) {
    if (!text_starts_with(*ending, text_from(".")))
        return true;
    if (!text_is(hansa_last_part(*name), "weight"))
        return false;
    *name = text_without(*name, "weight");
    *ending = text_after(*ending, 1);
    return true;
}

bool hansa_take_piece(hansa_text *rest, char separator, hansa_text *piece) {
    if (!rest->size)
        return false;
    const char *end = memchr(rest->data, separator, rest->size);
    *piece = (hansa_text){rest->data, end ? (size_t)(end - rest->data) : rest->size};
    *rest = text_after(*rest, piece->size + (end != NULL));
    return true;
}

bool hansa_is_number(hansa_text text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
    return text.size > 0;
}

bool hansa_is_among(hansa_text text, const char *list) {
    FOR_EACH_WORD (word, list)
        if (same_text(text, word))
            return true;
    return false;
}

bool hansa_contains_any(hansa_text text, const char *list) {
    FOR_EACH_WORD (word, list)
        if (hansa_find_bytes(text.data, text.size, word.data, word.size))
            return true;
    return false;
}

static bool ends_as(hansa_text name, hansa_text ending) {
    for (; ending.size; ending = hansa_layer_of(ending), name = hansa_layer_of(name)) {
        hansa_text wanted = hansa_last_part(ending);
        hansa_text part = hansa_last_part(name);
        if (text_is(wanted, "#") ? !hansa_is_number(part) : !same_text(wanted, part))
            return false;
    }
    return true;
}

bool hansa_ends_as_any(hansa_text name, const char *list) {
    FOR_EACH_WORD (word, list)
        if (text_is(word, "*") || ends_as(name, word))
            return true;
    return false;
}

bool hansa_is_in_stack(hansa_text layer) {
    hansa_text rest = layer;
    for (hansa_text part; hansa_take_piece(&rest, '.', &part);)
        if (hansa_is_number(part) && part.data != layer.data && rest.size)
            return true;
    return false;
}

hansa_text hansa_experts_of(hansa_text name) {
    static const char middle[] = ".experts.";
    if (text_starts_with(name, text_from(middle + 1)))
        return (hansa_text){name.data, strlen("experts")};
    const char *found = hansa_find_bytes(name.data, name.size, middle, strlen(middle));
    return (hansa_text){name.data, found ? (size_t)(found - name.data) + strlen(middle) - 1 : 0};
}

hansa_status hansa_note_number(name_table *table, hansa_text key, size_t number) {
    return hansa_table_set(table, key, json_integer((json_int_t)number));
}

bool hansa_find_number(const name_table *table, hansa_text key, size_t *number) {
    const json_t *found = hansa_table_get(table, key);
    *number = (size_t)json_integer_value(found);
    return found != NULL;
}
