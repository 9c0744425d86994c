/* CANN's tensor formats. */
#ifndef HANSA_FORMAT_H
#define HANSA_FORMAT_H

#include <hansa/status.h>

HANSA_BEGIN_DECLS

/* The primary format is in bits 0-7, a sub-format in bits 8-23, and the C0 field in bits 24-27. For FRACTAL_Z
 * and FRACTAL_Z_3D the sub-format is the number of convolution groups, and 0 means 1. */
typedef uint32_t hansa_format;

enum {
    HANSA_FORMAT_NCHW = 0,
    HANSA_FORMAT_NHWC = 1,
    HANSA_FORMAT_ND = 2,
    HANSA_FORMAT_NC1HWC0 = 3,
    HANSA_FORMAT_FRACTAL_Z = 4,
    HANSA_FORMAT_NC1C0HWPAD = 5,
    HANSA_FORMAT_NHWC1C0 = 6,
    HANSA_FORMAT_FSR_NCHW = 7,
    HANSA_FORMAT_FRACTAL_DECONV = 8,
    HANSA_FORMAT_C1HWNC0 = 9,
    HANSA_FORMAT_FRACTAL_DECONV_TRANSPOSE = 10,
    HANSA_FORMAT_FRACTAL_DECONV_SP_STRIDE_TRANS = 11,
    HANSA_FORMAT_NC1HWC0_C04 = 12,
    HANSA_FORMAT_FRACTAL_Z_C04 = 13,
    HANSA_FORMAT_CHWN = 14,
    HANSA_FORMAT_FRACTAL_DECONV_SP_STRIDE8_TRANS = 15,
    HANSA_FORMAT_HWCN = 16,
    HANSA_FORMAT_NC1KHKWHWC0 = 17,
    HANSA_FORMAT_BN_WEIGHT = 18,
    HANSA_FORMAT_FILTER_HWCK = 19,
    HANSA_FORMAT_HASHTABLE_LOOKUP_LOOKUPS = 20,
    HANSA_FORMAT_HASHTABLE_LOOKUP_KEYS = 21,
    HANSA_FORMAT_HASHTABLE_LOOKUP_VALUE = 22,
    HANSA_FORMAT_HASHTABLE_LOOKUP_OUTPUT = 23,
    HANSA_FORMAT_HASHTABLE_LOOKUP_HITS = 24,
    HANSA_FORMAT_C1HWNCOC0 = 25,
    HANSA_FORMAT_MD = 26,
    HANSA_FORMAT_NDHWC = 27,
    HANSA_FORMAT_FRACTAL_ZZ = 28,
    HANSA_FORMAT_FRACTAL_NZ = 29,
    HANSA_FORMAT_NCDHW = 30,
    HANSA_FORMAT_DHWCN = 31,
    HANSA_FORMAT_NDC1HWC0 = 32,
    HANSA_FORMAT_FRACTAL_Z_3D = 33,
    HANSA_FORMAT_CN = 34,
    HANSA_FORMAT_NC = 35,
    HANSA_FORMAT_DHWNC = 36,
    HANSA_FORMAT_FRACTAL_Z_3D_TRANSPOSE = 37,
    HANSA_FORMAT_FRACTAL_ZN_LSTM = 38,
    HANSA_FORMAT_FRACTAL_Z_G = 39,
    HANSA_FORMAT_RESERVED = 40,
    HANSA_FORMAT_ALL = 41,
    HANSA_FORMAT_NULL = 42,
    HANSA_FORMAT_ND_RNN_BIAS = 43,
    HANSA_FORMAT_FRACTAL_ZN_RNN = 44,
    HANSA_FORMAT_NYUV = 45,
    HANSA_FORMAT_NYUV_A = 46,
    HANSA_FORMAT_NCL = 47,
    HANSA_FORMAT_FRACTAL_Z_WINO = 48,
    HANSA_FORMAT_C1HWC0 = 49,
    HANSA_FORMAT_FRACTAL_NZ_C0_16 = 50,
    HANSA_FORMAT_FRACTAL_NZ_C0_32 = 51,
    HANSA_FORMAT_FRACTAL_NZ_C0_2 = 52,
    HANSA_FORMAT_FRACTAL_NZ_C0_4 = 53,
    HANSA_FORMAT_FRACTAL_NZ_C0_8 = 54,
    HANSA_FORMAT_END = 55, /* rises when CANN's does */
    HANSA_FORMAT_MAX = 255
};

/* What CANN gives a tensor whose format is not set. Its type is then HANSA_UNDEFINED. */
#define HANSA_FORMAT_DEFAULT HANSA_FORMAT_RESERVED

typedef enum hansa_format_kind {
    HANSA_FORMAT_KIND_NONE = 0,  /* no format has this number */
    HANSA_FORMAT_KIND_PLAIN = 1, /* row-major */
    HANSA_FORMAT_KIND_TILED = 2,
    HANSA_FORMAT_KIND_TILED_INFERRED = 3, /* tiled, by analogy with its relatives */
    HANSA_FORMAT_KIND_NAME_ONLY = 4,      /* its layout is not published */
    HANSA_FORMAT_KIND_MARKER = 5
} hansa_format_kind;

/* These two look only at the primary format. The name has no FORMAT_ prefix, and is NULL if there is none. */
HANSA_API const char *hansa_format_name(hansa_format format);
HANSA_API hansa_format_kind hansa_format_get_kind(hansa_format format);

/* Takes a name in any case, with or without FORMAT_, and with an optional sub-format as in "FRACTAL_Z:8". */
HANSA_API hansa_status hansa_format_from_name(const char *name, hansa_format *format);

/* CANN's GetFormatName. It shortens some names, and gives "UNKNOWN" for FRACTAL_ZZ, the markers and any value
 * with a sub-format or C0 field. */
HANSA_API const char *hansa_format_cann_name(hansa_format format);

#define HANSA_FORMAT_SERIAL_NAME_SIZE 48

/* CANN's text form, as in "FRACTAL_Z:8". Where CANN has none, it is "RESERVED". Returns `out`. */
HANSA_API char *hansa_format_serial_name(hansa_format format, char out[HANSA_FORMAT_SERIAL_NAME_SIZE]);

/* These cut each argument to its field's width. A C0 field of c stands for blocks of 2^(c - 1). */
HANSA_API hansa_format hansa_format_make(uint32_t primary, uint32_t sub_format, uint32_t c0_field);
HANSA_API hansa_format hansa_format_with_c0_field(hansa_format format, uint32_t c0_field);

HANSA_API uint32_t hansa_format_primary(hansa_format format);

/* 0 means that the format has none. */
HANSA_API uint32_t hansa_format_sub_format(hansa_format format);
HANSA_API uint32_t hansa_format_c0_field(hansa_format format);

/* The block length, or -1 if the format has no C0 field. */
HANSA_API int32_t hansa_format_c0(hansa_format format);

HANSA_END_DECLS

#endif
