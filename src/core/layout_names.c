#include "core/bytes.h"
#include "core/error.h"

#include <hansa/format.h>

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { SUB_FORMAT_SHIFT = 8, LARGEST_SUB_FORMAT = 0xFFFF, C0_SHIFT = 24, LARGEST_C0_FIELD = 15 };

typedef struct format_info {
    const char *name;
    hansa_format_kind kind;
    const char *cann_name; /* where it is not `name` */
} format_info;

#define FORMAT(name, kind, cann_name) [HANSA_FORMAT_##name] = {#name, HANSA_FORMAT_KIND_##kind, cann_name}

static const char unknown[] = "UNKNOWN";

static const format_info formats[256] = {
    FORMAT(NCHW, PLAIN, NULL),
    FORMAT(NHWC, PLAIN, NULL),
    FORMAT(ND, PLAIN, NULL),
    FORMAT(NC1HWC0, TILED, NULL),
    FORMAT(FRACTAL_Z, TILED, NULL),
    FORMAT(NC1C0HWPAD, NAME_ONLY, NULL),
    FORMAT(NHWC1C0, NAME_ONLY, NULL),
    FORMAT(FSR_NCHW, NAME_ONLY, NULL),
    FORMAT(FRACTAL_DECONV, NAME_ONLY, NULL),
    FORMAT(C1HWNC0, NAME_ONLY, NULL),
    FORMAT(FRACTAL_DECONV_TRANSPOSE, NAME_ONLY, NULL),
    FORMAT(FRACTAL_DECONV_SP_STRIDE_TRANS, NAME_ONLY, NULL),
    FORMAT(NC1HWC0_C04, TILED_INFERRED, NULL),
    FORMAT(FRACTAL_Z_C04, TILED, NULL),
    FORMAT(CHWN, PLAIN, NULL),
    FORMAT(FRACTAL_DECONV_SP_STRIDE8_TRANS, NAME_ONLY, "DECONV_SP_STRIDE8_TRANS"),
    FORMAT(HWCN, PLAIN, NULL),
    FORMAT(NC1KHKWHWC0, NAME_ONLY, NULL),
    FORMAT(BN_WEIGHT, NAME_ONLY, NULL),
    FORMAT(FILTER_HWCK, NAME_ONLY, NULL),
    FORMAT(HASHTABLE_LOOKUP_LOOKUPS, NAME_ONLY, "LOOKUP_LOOKUPS"),
    FORMAT(HASHTABLE_LOOKUP_KEYS, NAME_ONLY, "LOOKUP_KEYS"),
    FORMAT(HASHTABLE_LOOKUP_VALUE, NAME_ONLY, "LOOKUP_VALUE"),
    FORMAT(HASHTABLE_LOOKUP_OUTPUT, NAME_ONLY, "LOOKUP_OUTPUT"),
    FORMAT(HASHTABLE_LOOKUP_HITS, NAME_ONLY, "LOOKUP_HITS"),
    [HANSA_FORMAT_C1HWNCOC0] = {"C1HWNCoC0", HANSA_FORMAT_KIND_TILED, NULL},
    FORMAT(MD, NAME_ONLY, NULL),
    FORMAT(NDHWC, PLAIN, NULL),
    FORMAT(FRACTAL_ZZ, TILED, unknown),
    FORMAT(FRACTAL_NZ, TILED, NULL),
    FORMAT(NCDHW, PLAIN, NULL),
    FORMAT(DHWCN, PLAIN, NULL),
    FORMAT(NDC1HWC0, TILED, NULL),
    FORMAT(FRACTAL_Z_3D, TILED, NULL),
    FORMAT(CN, PLAIN, NULL),
    FORMAT(NC, PLAIN, NULL),
    FORMAT(DHWNC, PLAIN, NULL),
    FORMAT(FRACTAL_Z_3D_TRANSPOSE, TILED, NULL),
    FORMAT(FRACTAL_ZN_LSTM, NAME_ONLY, NULL),
    FORMAT(FRACTAL_Z_G, NAME_ONLY, NULL),
    FORMAT(RESERVED, MARKER, unknown),
    FORMAT(ALL, MARKER, unknown),
    FORMAT(NULL, MARKER, unknown),
    FORMAT(ND_RNN_BIAS, NAME_ONLY, NULL),
    FORMAT(FRACTAL_ZN_RNN, NAME_ONLY, NULL),
    FORMAT(NYUV, NAME_ONLY, NULL),
    FORMAT(NYUV_A, NAME_ONLY, NULL),
    FORMAT(NCL, PLAIN, NULL),
    FORMAT(FRACTAL_Z_WINO, TILED, NULL),
    FORMAT(C1HWC0, TILED, NULL),
    FORMAT(FRACTAL_NZ_C0_16, TILED, NULL),
    FORMAT(FRACTAL_NZ_C0_32, TILED, NULL),
    FORMAT(FRACTAL_NZ_C0_2, TILED, NULL),
    FORMAT(FRACTAL_NZ_C0_4, TILED, NULL),
    FORMAT(FRACTAL_NZ_C0_8, TILED_INFERRED, NULL),
    FORMAT(END, MARKER, unknown),
    FORMAT(MAX, MARKER, unknown),
};

uint32_t hansa_format_primary(hansa_format format) {
    return format & 0xFF;
}

uint32_t hansa_format_sub_format(hansa_format format) {
    return format >> SUB_FORMAT_SHIFT & LARGEST_SUB_FORMAT;
}

uint32_t hansa_format_c0_field(hansa_format format) {
    return format >> C0_SHIFT & LARGEST_C0_FIELD;
}

int32_t hansa_format_c0(hansa_format format) {
    uint32_t field = hansa_format_c0_field(format);
    return field ? 1 << (field - 1) : -1;
}

hansa_format hansa_format_make(uint32_t primary, uint32_t sub_format, uint32_t c0_field) {
    return (primary & 0xFF) | (sub_format & LARGEST_SUB_FORMAT) << SUB_FORMAT_SHIFT |
           (c0_field & LARGEST_C0_FIELD) << C0_SHIFT;
}

hansa_format hansa_format_with_c0_field(hansa_format format, uint32_t c0_field) {
    return hansa_format_make(format, hansa_format_sub_format(format), c0_field);
}

const char *hansa_format_name(hansa_format format) {
    return formats[hansa_format_primary(format)].name;
}

hansa_format_kind hansa_format_get_kind(hansa_format format) {
    return formats[hansa_format_primary(format)].kind;
}

const char *hansa_format_cann_name(hansa_format format) {
    if (format >= HANSA_FORMAT_END)
        return unknown;
    return formats[format].cann_name ? formats[format].cann_name : formats[format].name;
}

char *hansa_format_serial_name(hansa_format format, char out[HANSA_FORMAT_SERIAL_NAME_SIZE]) {
    uint32_t primary = hansa_format_primary(format);
    const char *name = primary == HANSA_FORMAT_RESERVED ? "FORMAT_RESERVED" : formats[primary].name;
    if (formats[primary].cann_name && formats[primary].cann_name != unknown)
        name = formats[primary].cann_name;
    bool has_text = name && primary != HANSA_FORMAT_FRACTAL_ZZ;
    if (has_text && hansa_format_sub_format(format))
        snprintf(out, HANSA_FORMAT_SERIAL_NAME_SIZE, "%s:%u", name, hansa_format_sub_format(format));
    else
        snprintf(out, HANSA_FORMAT_SERIAL_NAME_SIZE, "%s", has_text ? name : "RESERVED");
    return out;
}

static bool is_called(const char *name, const char *text, size_t length) {
    return name && name != unknown && strlen(name) == length && strncasecmp(name, text, length) == 0;
}

hansa_status hansa_format_from_name(const char *name, hansa_format *format) {
    static const char prefix[] = "FORMAT_";
    REQUIRE_POINTER(name);
    REQUIRE_POINTER(format);
    const char *bare = name + (strncasecmp(name, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0);
    size_t length = strcspn(bare, ":");
    unsigned long sub_format = 0;
    if (bare[length]) {
        char *end = NULL;
        sub_format = strtoul(bare + length + 1, &end, 10);
        if (!isdigit((unsigned char)bare[length + 1]) || *end || sub_format > LARGEST_SUB_FORMAT)
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the sub-format in '%s' must be 0 to %d",
                        hansa_printable(name).text, LARGEST_SUB_FORMAT);
    }
    for (uint32_t primary = 0; primary < COUNT_OF(formats); primary++) {
        if (is_called(formats[primary].name, bare, length) ||
            is_called(formats[primary].cann_name, bare, length)) {
            *format = hansa_format_make(primary, (uint32_t)sub_format, 0);
            return HANSA_OK;
        }
    }
    return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "no format is called '%s'", hansa_printable(name).text);
}
