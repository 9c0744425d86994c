#include "quant/scheme.h"

#include "cast/reference.h"
#include "core/bytes.h"
#include "core/error.h"

#include <inttypes.h>
#include <strings.h>

static const struct {
    const char *name;
    hansa_scaling scaling;
    hansa_dtype dtype;
} named_schemes[] = {{"mxfp8", HANSA_SCALING_MX, HANSA_FLOAT8_E4M3FN},
                     {"mxfp8_e4m3", HANSA_SCALING_MX, HANSA_FLOAT8_E4M3FN},
                     {"mxfp8_e5m2", HANSA_SCALING_MX, HANSA_FLOAT8_E5M2},
                     {"mxfp6", HANSA_SCALING_MX, HANSA_FLOAT6_E2M3FN},
                     {"mxfp6_e2m3", HANSA_SCALING_MX, HANSA_FLOAT6_E2M3FN},
                     {"mxfp6_e3m2", HANSA_SCALING_MX, HANSA_FLOAT6_E3M2FN},
                     {"mxfp4", HANSA_SCALING_MX, HANSA_FLOAT4_E2M1FN},
                     {"mxfp4_e2m1", HANSA_SCALING_MX, HANSA_FLOAT4_E2M1FN},
                     {"mxfp4_e1m2", HANSA_SCALING_MX, HANSA_FLOAT4_E1M2},
                     {"nvfp4", HANSA_SCALING_NVFP4, HANSA_FLOAT4_E2M1FN},
                     {"hifloat4", HANSA_SCALING_HIFLOAT4, HANSA_HIFLOAT4},
                     {"hif4", HANSA_SCALING_HIFLOAT4, HANSA_HIFLOAT4}};

static bool takes_type(hansa_scaling scaling, hansa_dtype dtype) {
    if (scaling >= HANSA_SCALING_TENSOR && scaling <= HANSA_SCALING_BLOCK)
        return dtype == HANSA_FLOAT8_E4M3FN || dtype == HANSA_FLOAT8_E5M2 || dtype == HANSA_HIFLOAT8;
    for (size_t i = 0; i < COUNT_OF(named_schemes); i++)
        if (named_schemes[i].scaling == scaling && named_schemes[i].dtype == dtype)
            return true;
    return false;
}

hansa_status hansa_scheme_from_name(const char *name, hansa_scheme *scheme) {
    REQUIRE_POINTER(name);
    REQUIRE_POINTER(scheme);
    if (scheme->struct_size < SIZE_THROUGH(hansa_scheme, block_columns))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the scheme's struct_size, %zu, is too small",
                    scheme->struct_size);
    hansa_scheme found = {.struct_size = scheme->struct_size, .scaling = HANSA_SCALING_TENSOR};
    if (hansa_dtype_from_name(name, &found.dtype) != HANSA_OK)
        found.dtype = HANSA_UNDEFINED;
    for (size_t i = 0; i < COUNT_OF(named_schemes); i++) {
        if (strcasecmp(name, named_schemes[i].name) == 0) {
            found.scaling = named_schemes[i].scaling;
            found.dtype = named_schemes[i].dtype;
        }
    }
    if (!takes_type(found.scaling, found.dtype))
        return FAIL(
            HANSA_ERROR_INVALID_ARGUMENT,
            "no scheme is called '%s'; there are mxfp8, mxfp6, mxfp4, nvfp4, hifloat4, and with a scale "
            "float8_e4m3fn, float8_e5m2 and hifloat8",
            hansa_printable(name).text);
    memcpy(memset(scheme, 0, found.struct_size), &found, SIZE_THROUGH(hansa_scheme, block_columns));
    return HANSA_OK;
}

float hansa_code_value(const number_encoding *codes, uint64_t code) {
    number_encoding single;
    hansa_number_encoding(hansa_dtype_info(HANSA_FLOAT32), &single);
    uint32_t bits = (uint32_t)hansa_cast_code(codes, &single, false, code);
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static hansa_status check_settings(const hansa_scheme *scheme) {
    if (!takes_type(scheme->scaling, scheme->dtype))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "no scheme has scaling %d and elements of %s",
                    (int)scheme->scaling,
                    hansa_dtype_info(scheme->dtype) ? hansa_dtype_name(scheme->dtype) : "an unknown type");
    if (scheme->rule != HANSA_MX_FLOOR &&
        (scheme->rule != HANSA_MX_CEIL || scheme->scaling != HANSA_SCALING_MX))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "only MX has a rule, which is floor or ceil");
    if (scheme->block_rows < 0 || scheme->block_columns < 0 ||
        ((scheme->block_rows || scheme->block_columns) && scheme->scaling != HANSA_SCALING_BLOCK))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "only block scaling has a block shape, which must be positive");
    return HANSA_OK;
}

hansa_status hansa_scheme_import(const hansa_scheme *scheme, quant_scheme *quant) {
    static const quant_scheme by_scaling[] = {
        [HANSA_SCALING_TENSOR] = {.scale_dtype = HANSA_FLOAT32, .scale_size = 4},
        [HANSA_SCALING_CHANNEL] = {.scale_dtype = HANSA_FLOAT32, .scale_size = 4, .group_rows = 1},
        [HANSA_SCALING_BLOCK] = {.scale_dtype = HANSA_FLOAT32,
                                 .scale_size = 4,
                                 .group_rows = DEFAULT_TILE,
                                 .group_columns = DEFAULT_TILE},
        [HANSA_SCALING_MX] = {.scale_dtype = HANSA_FLOAT8_E8M0FNU,
                              .scale_size = 1,
                              .group_rows = 1,
                              .group_columns = MX_BLOCK},
        [HANSA_SCALING_NVFP4] = {.scale_dtype = HANSA_FLOAT8_E4M3FN,
                                 .scale_size = 1,
                                 .group_rows = 1,
                                 .group_columns = NVFP4_BLOCK},
        [HANSA_SCALING_HIFLOAT4] = {.scale_dtype = HANSA_UINT8,
                                    .scale_size = HIFLOAT4_SCALE_BYTES,
                                    .group_rows = 1,
                                    .group_columns = HIFLOAT4_BLOCK}};
    REQUIRE_POINTER(scheme);
    hansa_scheme ours;
    TRY(hansa_import_struct(&ours, sizeof ours, scheme, SIZE_THROUGH(hansa_scheme, block_columns),
                            "the scheme"));
    TRY(check_settings(&ours));
    *quant = by_scaling[ours.scaling];
    quant->scaling = ours.scaling;
    quant->type = hansa_dtype_info(ours.dtype);
    quant->rounds_up = ours.rule == HANSA_MX_CEIL;
    quant->group_rows = ours.block_rows ? ours.block_rows : quant->group_rows;
    quant->group_columns = ours.block_columns ? ours.block_columns : quant->group_columns;
    hansa_number_encoding(hansa_dtype_info(ours.dtype == HANSA_HIFLOAT4 ? HANSA_FLOAT4_E1M2 : ours.dtype),
                          &quant->codes);
    float limit = hansa_code_value(&quant->codes, largest_finite_code(&quant->codes));
    if (ours.largest != 0 && !(has_float_scales(quant) && ours.largest >= 1 && ours.largest <= limit))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "largest is for float32 scales, and from 1 to %g; it is %g",
                    (double)limit, (double)ours.largest);
    /* HiFloat8 is most precise below 16. */
    quant->largest = ours.largest != 0 ? ours.largest : ours.dtype == HANSA_HIFLOAT8 ? 16 : limit;
    return HANSA_OK;
}

scale_grid hansa_scale_grid(const quant_scheme *quant, int rank, const int64_t *shape) {
    scale_grid grid = {.matrices = 1, .rows = 1, .columns = rank ? shape[rank - 1] : 1};
    for (int axis = 0; axis + 1 < rank; axis++)
        *(quant->scaling == HANSA_SCALING_BLOCK && axis + 2 < rank ? &grid.matrices : &grid.rows) *=
            shape[axis];
    grid.group_rows = quant->group_rows ? quant->group_rows : grid.rows;
    grid.group_columns = quant->group_columns ? quant->group_columns : grid.columns;
    grid.bands = (int64_t)divide_up((uint64_t)grid.rows, (uint64_t)grid.group_rows);
    grid.groups = (int64_t)divide_up((uint64_t)grid.columns, (uint64_t)grid.group_columns);
    return grid;
}

hansa_status hansa_scales_shape(const quant_scheme *quant, int rank, const int64_t *shape,
                                tensor_view *scales) {
    int64_t lengths[HANSA_MAX_RANK + 1] = {1};
    int64_t columns = rank ? shape[rank - 1] : 1;
    if (!has_float_scales(quant) && columns % quant->group_columns)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "the tensor's rows of %" PRId64 " values are not whole blocks of %" PRId64, columns,
                    quant->group_columns);
    if (quant->scaling == HANSA_SCALING_TENSOR || !rank) {
        rank = 1;
    } else {
        memcpy(lengths, shape, (size_t)rank * sizeof *shape);
        lengths[rank - 1] =
            quant->group_columns ? (int64_t)divide_up((uint64_t)columns, (uint64_t)quant->group_columns) : 1;
        if (rank > 1)
            lengths[rank - 2] = (int64_t)divide_up((uint64_t)shape[rank - 2], (uint64_t)quant->group_rows);
    }
    if (quant->scaling == HANSA_SCALING_HIFLOAT4)
        lengths[rank++] = HIFLOAT4_SCALE_BYTES;
    return hansa_view_import_shape(
        &(hansa_tensor){
            .struct_size = sizeof(hansa_tensor), .dtype = quant->scale_dtype, .rank = rank, .shape = lengths},
        scales);
}

hansa_status hansa_scheme_scales(const hansa_scheme *scheme, const hansa_tensor *tensor, hansa_dtype *dtype,
                                 int32_t *rank, int64_t shape[HANSA_MAX_RANK]) {
    REQUIRE_POINTER(dtype);
    REQUIRE_POINTER(rank);
    REQUIRE_POINTER(shape);
    quant_scheme quant;
    tensor_view view;
    tensor_view scales;
    TRY(hansa_scheme_import(scheme, &quant));
    TRY(hansa_view_import_shape(tensor, &view));
    TRY(hansa_scales_shape(&quant, view.rank, view.shape, &scales));
    *dtype = scales.type->code;
    *rank = scales.rank;
    memcpy(shape, scales.shape, (size_t)scales.rank * sizeof *shape);
    return HANSA_OK;
}
