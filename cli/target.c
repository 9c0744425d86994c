#include "target.h"

#include "options.h"
#include "report.h"

#include <string.h>

static int choose(const char *option, const char *given, const char *const *names, const char *all) {
    for (int i = 0; names[i]; i++)
        if (strcmp(given, names[i]) == 0)
            return i;
    usage_error("%s takes %s, not '%s'", option, all, shown(given).text);
}

hansa_scheme parse_target(target_names names) {
    hansa_scheme scheme = HANSA_SCHEME_INIT;
    bool is_scheme = hansa_scheme_from_name(names.type, &scheme) == HANSA_OK;
    if (!is_scheme && (hansa_dtype_from_name(names.type, &scheme.dtype) != HANSA_OK ||
                       !strstr(hansa_dtype_name(scheme.dtype), "float")))
        usage_error("--to takes a float type, or mxfp8, mxfp6, mxfp4, nvfp4 or hifloat4, not '%s'",
                    shown(names.type).text);
    if (names.scale && (!is_scheme || scheme.scaling != HANSA_SCALING_TENSOR))
        usage_error("--scale applies only to float8_e4m3fn, float8_e5m2 and hifloat8");
    if (names.scale)
        scheme.scaling +=
            (unsigned)choose("--scale", names.scale, (const char *[]){"tensor", "channel", "block", NULL},
                             "tensor, channel or block");
    else if (scheme.scaling == HANSA_SCALING_TENSOR)
        scheme.scaling = 0;
    if (names.rule && scheme.scaling != HANSA_SCALING_MX)
        usage_error("--rule applies only to mxfp8, mxfp6 and mxfp4");
    if (names.rule)
        scheme.rule = (hansa_mx_rule)choose("--rule", names.rule, (const char *[]){"floor", "ceil", NULL},
                                            "floor or ceil");
    return scheme;
}
