#include "convert/target.h"

#include "convert/words.h"
#include "core/buffer.h"
#include "core/bytes.h"
#include "core/dtype.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define REFUSE(option, format, ...)                                                                          \
    FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s " format, hansa_option_name(call, option), __VA_ARGS__)

static hansa_status choose(const path_call *call, const char *option, const char *given,
                           const char *const *names, const char *all, unsigned *chosen) {
    for (*chosen = 0; names[*chosen]; ++*chosen)
        if (strcmp(given, names[*chosen]) == 0)
            return HANSA_OK;
    return REFUSE(option, "takes %s, not '%s'", all, hansa_printable(given).text);
}

static hansa_status refuse_type(const path_call *call, const char *to) {
    static const struct {
        const char *words, *choices;
    } vague[] = {
        {"fp8 f8 float8", "float8_e4m3fn (the usual one), float8_e5m2, hifloat8 and mxfp8; a model needs "
                          "scales for the first three, by tensor, channel or block"},
        {"fp6 f6 float6", "mxfp6, and with no scales float6_e2m3fn and float6_e3m2fn"},
        {"fp4 f4 float4", "nvfp4, mxfp4 and hifloat4, and with no scales float4_e2m1fn and float4_e1m2"},
    };
    for (size_t i = 0; i < COUNT_OF(vague); i++)
        FOR_EACH_WORD (word, vague[i].words)
            if (strlen(to) == word.size && strncasecmp(to, word.data, word.size) == 0)
                return REFUSE("to", "%s could mean several types; choose from %s", to, vague[i].choices);
    enum { TYPE_CODES = 512 };
    char types[512] = "";
    for (int code = 0; code < TYPE_CODES; code++) {
        const dtype_info *type = hansa_dtype_info((hansa_dtype)code);
        if (type && type->kind == KIND_FLOAT && code != HANSA_HIFLOAT4)
            snprintf(types + strlen(types), sizeof types - strlen(types), "%s%s", *types ? ", " : "",
                     type->name);
    }
    return REFUSE(
        "to",
        "takes a float type or a format, not '%s'; choose from mxfp8, mxfp6, mxfp4, nvfp4, hifloat4, %s",
        hansa_printable(to).text, types);
}

static hansa_status parse_scheme(const path_call *call, const hansa_cast_target *words,
                                 hansa_scheme *scheme) {
    bool is_scheme = hansa_scheme_from_name(words->to, scheme) == HANSA_OK;
    if (!is_scheme && (hansa_dtype_from_name(words->to, &scheme->dtype) != HANSA_OK ||
                       !strstr(hansa_dtype_name(scheme->dtype), "float")))
        return refuse_type(call, words->to);
    if (words->scale && (!is_scheme || scheme->scaling != HANSA_SCALING_TENSOR))
        return REFUSE("scale", "applies only to %s", "float8_e4m3fn, float8_e5m2 and hifloat8");
    unsigned chosen = 0;
    if (words->scale) {
        TRY(choose(call, "scale", words->scale, (const char *[]){"tensor", "channel", "block", NULL},
                   "tensor, channel or block", &chosen));
        scheme->scaling += chosen;
    } else if (scheme->scaling == HANSA_SCALING_TENSOR) {
        scheme->scaling = 0;
    }
    if (!words->rule)
        return HANSA_OK;
    if (scheme->scaling != HANSA_SCALING_MX)
        return REFUSE("rule", "applies only to %s", "mxfp8, mxfp6 and mxfp4");
    TRY(choose(call, "rule", words->rule, (const char *[]){"floor", "ceil", NULL}, "floor or ceil", &chosen));
    scheme->rule = (hansa_mx_rule)chosen;
    return HANSA_OK;
}

static hansa_status add_pattern(const path_call *call, const char *pattern, cast_target *target) {
    REQUIRE_POINTER(pattern);
    /* POSIX would take it for a plain d, and keep nothing. */
    if (strstr(pattern, "\\d"))
        return REFUSE("keep", "takes a POSIX regular expression, in which a digit is [0-9], not %s", "\\d");
    pattern_fault fault;
    if (!os_compile_pattern(pattern, &target->keep[target->keep_count], &fault))
        return fault.lacks_memory ? FAIL_MEMORY("a regular expression")
                                  : REFUSE("keep", "'%s' is not a POSIX regular expression: %s%s",
                                           hansa_printable(pattern).text, fault.text,
                                           *pattern == '*' ? "; for any text write .* in place of *" : "");
    target->keep_count++;
    return HANSA_OK;
}

hansa_status hansa_parse_target(const path_call *call, const hansa_cast_target *words, cast_target *target) {
    *target = (cast_target){.scheme = HANSA_SCHEME_INIT};
    REQUIRE_POINTER(words);
    hansa_cast_target ours;
    TRY(hansa_import_struct(&ours, sizeof ours, words, SIZE_THROUGH(hansa_cast_target, flags), "the target"));
    REQUIRE_POINTER(ours.to);
    if (ours.keep_count)
        REQUIRE_POINTER(ours.keep);
    if (ours.flags & ~(uint64_t)(HANSA_TARGET_SATURATE | HANSA_TARGET_AS_STORED | HANSA_TARGET_IGNORE_LOADER))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the target has unknown flags: 0x%" PRIx64, ours.flags);
    TRY(parse_scheme(call, &ours, &target->scheme));
    target->saturate = ours.flags & HANSA_TARGET_SATURATE;
    target->as_stored = ours.flags & HANSA_TARGET_AS_STORED;
    target->ignores_loader = ours.flags & HANSA_TARGET_IGNORE_LOADER;
    if (!(target->keep = calloc(ours.keep_count + 1, sizeof *target->keep)))
        return FAIL_MEMORY("a regular expression");
    for (size_t i = 0; i < ours.keep_count; i++)
        TRY(add_pattern(call, ours.keep[i], target));
    return HANSA_OK;
}

void hansa_target_free(cast_target *target) {
    for (size_t i = 0; i < target->keep_count; i++)
        os_free_pattern(&target->keep[i]);
    free(target->keep);
}

hansa_status hansa_target_keeps(const cast_target *target, hansa_text name, bool *keeps) {
    *keeps = false;
    if (!target->keep_count)
        return HANSA_OK;
    char *text = calloc(name.size + 1, 1);
    bool searched = text && memcpy(text, name.data, name.size);
    for (size_t i = 0; searched && !*keeps && i < target->keep_count; i++)
        searched = os_search(&target->keep[i], text, keeps);
    free(text);
    return searched ? HANSA_OK : FAIL_MEMORY("a regular expression");
}
