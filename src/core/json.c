#include "core/json.h"

#include "core/bytes.h"

#include <errno.h>

/* ---- Scanning ---- */

static bool is_space(char next) {
    return next == ' ' || next == '\n' || next == '\t' || next == '\r';
}

static bool is_punctuation(char next) {
    return next == ',' || next == ':' || next == '[' || next == ']' || next == '{' || next == '}';
}

int hansa_json_next_token(json_scanner *scanner, json_span *token) {
    const char *text = scanner->text.data;
    size_t size = scanner->text.size;
    size_t at = scanner->at;
    while (at < size && is_space(text[at]))
        at++;
    token->start = at;
    int kind = at == size ? TOKEN_END : text[at] == '"' || is_punctuation(text[at]) ? text[at] : TOKEN_WORD;
    at += kind != TOKEN_END;
    if (kind == '"') {
        while (at < size && text[at] != '"')
            at += text[at] == '\\' ? 2 : 1;
        at = min_u64(at + 1, size);
    }
    while (kind == TOKEN_WORD && at < size && !is_space(text[at]) && !is_punctuation(text[at]) &&
           text[at] != '"')
        at++;
    token->size = at - token->start;
    scanner->at = at;
    return kind;
}

static int depth_change(int kind) {
    return (kind == '[' || kind == '{') - (kind == ']' || kind == '}');
}

int hansa_json_next_piece(json_scanner *scanner, json_span *piece) {
    json_span token;
    int kind = hansa_json_next_token(scanner, &token);
    piece->start = token.start;
    for (long depth = 0; kind != TOKEN_END; kind = hansa_json_next_token(scanner, &token)) {
        depth += depth_change(kind);
        if (depth < 0 || (!depth && (kind == ',' || kind == ':')))
            break;
    }
    piece->size = token.start - piece->start;
    return kind;
}

/* ---- Values ---- */

/* Jansson takes up to 80 times the size of the text for its tree, and recurses. */
static hansa_status check_limits(hansa_text text, const char *subject, int most_values) {
    json_scanner scanner = {text, 0};
    json_span token;
    int values = 0;
    long depth = 0;
    for (int kind = 0; (kind = hansa_json_next_token(&scanner, &token));) {
        values += kind == ',' || kind == '[' || kind == '{';
        depth += depth_change(kind);
        if (depth > DEEPEST_JSON)
            return FAIL(HANSA_ERROR_LIMIT, "%s passes a limit: it nests more than %d levels deep", subject,
                        DEEPEST_JSON);
        if (values > most_values)
            return FAIL(HANSA_ERROR_LIMIT, "%s passes a limit: a part of it has more than %d values", subject,
                        most_values);
    }
    return HANSA_OK;
}

typedef struct json_input {
    hansa_text left;
    bool lacked_memory;
} json_input;

/* Jansson 2.14 drops a character when it cannot grow its buffer for a token, and only errno tells. It clears
 * errno for each number, so it is made to ask for more text wherever one may follow. */
static size_t feed_text(void *out, size_t capacity, void *user) {
    json_input *input = user;
    input->lacked_memory |= errno == ENOMEM;
    size_t most = input->lacked_memory ? 0 : min_u64(capacity, input->left.size);
    size_t size = 0;
    for (char last = 0; size < most && last != ':' && last != ','; size++)
        ((char *)out)[size] = last = input->left.data[size];
    input->left = (hansa_text){input->left.data + size, input->left.size - size};
    return size;
}

static hansa_status load(hansa_text text, const char *subject, json_t **value, json_error_t *error) {
    json_input input = {text, false};
    errno = 0;
    *value = json_load_callback(feed_text, &input, JSON_DECODE_ANY | JSON_ALLOW_NUL, error);
    if (!input.lacked_memory && errno != ENOMEM)
        return HANSA_OK;
    json_decref(*value);
    *value = NULL;
    return FAIL_MEMORY(subject);
}

hansa_status hansa_json_parse(hansa_text text, const char *subject, json_t **value, json_error_t *error) {
    *value = NULL;
    /* A shorter text cannot pass either limit. */
    if (text.size > DEEPEST_JSON)
        TRY(check_limits(text, subject, MOST_JSON_VALUES));
    return load(text, subject, value, error);
}

hansa_status hansa_json_find_member(const json_t *object, hansa_text key, json_t **value) {
    *value = NULL;
    if (!json_object_size(object) || (key.size && memchr(key.data, 0, key.size)))
        return HANSA_OK;
    json_t *terminated = json_stringn_nocheck(key.size ? key.data : "", key.size);
    if (!terminated)
        return FAIL_MEMORY("a name");
    *value = json_object_get(object, json_string_value(terminated));
    json_decref(terminated);
    return HANSA_OK;
}

typedef struct json_output {
    buffer *text;
    bool has_failed;
} json_output;

/* Jansson 2.14 goes on after a key that could not be written, so a failure must last. */
static int append_text(const char *text, size_t size, void *user) {
    json_output *output = user;
    output->has_failed = output->has_failed || hansa_buffer_append(output->text, text, size) != HANSA_OK;
    return -output->has_failed;
}

static hansa_status dump(const json_t *value, size_t flags, buffer *text) {
    json_output output = {.text = text};
    int failed = json_dump_callback(value, append_text, &output, flags | JSON_ENCODE_ANY);
    return failed || output.has_failed ? FAIL_MEMORY("JSON text") : HANSA_OK;
}

hansa_status hansa_json_append(const json_t *value, buffer *text) {
    return dump(value, JSON_COMPACT, text);
}

/* ---- Documents ---- */

/* A carried value is a string of a NUL and its spelling. A true string that starts with a NUL gets a second,
 * so that the two never meet. JSON has only this one way to write a NUL. */
#define NUL_ESCAPE "\\u0000"
#define MARK "\"" NUL_ESCAPE

static bool take(hansa_text *text, const char *start) {
    size_t size = strlen(start);
    if (text->size < size || memcmp(text->data, start, size) != 0)
        return false;
    *text = (hansa_text){text->data + size, text->size - size};
    return true;
}

static size_t take_digits(hansa_text *text) {
    size_t count = 0;
    while (count < text->size && text->data[count] >= '0' && text->data[count] <= '9')
        count++;
    *text = (hansa_text){text->data + count, text->size - count};
    return count;
}

/* Whether the word is a number that Jansson would refuse or respell. */
static bool is_carried(hansa_text word) {
    enum { LONGEST_INTEGER = 18 };
    bool is_long = word.size > LONGEST_INTEGER;
    bool is_negative = take(&word, "-");
    if (take(&word, "Infinity") || (!is_negative && take(&word, "NaN")))
        return !word.size;
    if (!take(&word, "0") && !take_digits(&word))
        return false;
    if (!word.size)
        return is_long;
    if (take(&word, ".") && !take_digits(&word))
        return false;
    if (take(&word, "e") || take(&word, "E")) {
        if (!take(&word, "+"))
            take(&word, "-");
        if (!take_digits(&word))
            return false;
    }
    return !word.size;
}

static hansa_status append_three(buffer *out, const char *before, hansa_text text, const char *after) {
    TRY(hansa_buffer_append(out, before, strlen(before)));
    TRY(hansa_buffer_append(out, text.data, text.size));
    return hansa_buffer_append(out, after, strlen(after));
}

static hansa_status mark(int kind, hansa_text token, buffer *out) {
    if (kind == TOKEN_WORD && is_carried(token))
        return append_three(out, MARK, token, "\"");
    return take(&token, MARK) ? append_three(out, MARK NUL_ESCAPE, token, "")
                              : hansa_buffer_append(out, token.data, token.size);
}

/* In JSON text, only quotes, backslashes and line ends need an escape. */
static hansa_status append_unescaped(hansa_text text, buffer *out) {
    for (size_t at = 0; at < text.size; at++) {
        bool is_escape = text.data[at] == '\\';
        at += is_escape;
        TRY(hansa_buffer_append(out, is_escape && text.data[at] == 'n' ? "\n" : text.data + at, 1));
    }
    return HANSA_OK;
}

static hansa_status unmark(int kind, hansa_text token, buffer *out) {
    if (kind != '"' || !take(&token, MARK))
        return hansa_buffer_append(out, token.data, token.size);
    return take(&token, NUL_ESCAPE)
               ? append_three(out, MARK, token, "")
               : append_unescaped((hansa_text){token.data, token.size - strlen("\"")}, out);
}

/* The space between the tokens stays, and so do the line numbers. */
static hansa_status rewrite_tokens(hansa_text text, hansa_status (*rewrite)(int, hansa_text, buffer *),
                                   buffer *out) {
    json_scanner scanner = {text, 0};
    while (scanner.at < text.size) {
        size_t space = scanner.at;
        json_span token;
        int kind = hansa_json_next_token(&scanner, &token);
        TRY(hansa_buffer_append(out, text.data + space, token.start - space));
        TRY(rewrite(kind, (hansa_text){text.data + token.start, token.size}, out));
    }
    return HANSA_OK;
}

static hansa_text text_of(const buffer *text) {
    return (hansa_text){text->size ? (const char *)text->data : "", text->size};
}

static hansa_status refuse_text(int line, const char *cause) {
    return FAIL(HANSA_ERROR_WRONG_FORMAT, "this is not valid JSON in UTF-8: line %d: %s", line,
                hansa_printable(cause).text);
}

/* Jansson overlooks one that follows a number. */
static hansa_status check_no_nul(hansa_text text) {
    int line = 1;
    for (size_t at = 0; at < text.size; at++) {
        if (!text.data[at])
            return refuse_text(line, "it holds a NUL byte");
        line += text.data[at] == '\n' && line < INT32_MAX;
    }
    return HANSA_OK;
}

hansa_status hansa_json_read_document(hansa_text text, json_t **object) {
    static const char subject[] = "this JSON";
    *object = NULL;
    take(&text, "\xEF\xBB\xBF");
    TRY(check_no_nul(text));
    TRY(check_limits(text, subject, MOST_DOCUMENT_VALUES));
    buffer marked = {0};
    json_t *value = NULL;
    json_error_t error;
    hansa_status status = rewrite_tokens(text, mark, &marked);
    if (status == HANSA_OK)
        status = load(text_of(&marked), subject, &value, &error);
    hansa_buffer_free(&marked);
    TRY(status);
    if (!value)
        return refuse_text(error.line, error.text);
    if (!json_is_object(value)) {
        json_decref(value);
        return FAIL(HANSA_ERROR_WRONG_FORMAT, "this is not a JSON object");
    }
    *object = value;
    return HANSA_OK;
}

json_t *hansa_json_carry(hansa_text text) {
    return json_pack("s#+%", "", 1, text.data, text.size);
}

hansa_status hansa_json_write_document(const json_t *object, buffer *text) {
    buffer marked = {0};
    hansa_status status = dump(object, JSON_INDENT(2), &marked);
    if (status == HANSA_OK)
        status = rewrite_tokens(text_of(&marked), unmark, text);
    hansa_buffer_free(&marked);
    return status == HANSA_OK ? hansa_buffer_append(text, "\n", 1) : status;
}
