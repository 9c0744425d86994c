/* What quantising and dequantising share. */
#include "quant/quant.h"

#include "copy/strided.h"
#include "core/bytes.h"
#include "core/error.h"
#include "os/float_mode.h"

#include <assert.h>

hansa_status hansa_value_reader_open(const tensor_view *view, value_reader *reader) {
    if (view->type->kind != KIND_FLOAT || view->type->bits < 8)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "only floats of 8 bits or more can be quantised, not %s",
                    view->type->name);
    reader->view = view;
    reader->flat = view_is_flat(view) ? view_first_byte(view) : NULL;
    reader->type = wide_float_for(view->type->code);
    cast_pair pair = {.from_bits = view->element_bits, .to_bits = 32};
    hansa_number_encoding(view->type, &pair.from);
    hansa_number_encoding(hansa_dtype_info(HANSA_FLOAT32), &pair.to);
    reader->widens = reader->type == WIDE_F32 && hansa_cast_route(&reader->route, &pair, hansa_isa_level());
    return HANSA_OK;
}

wide_values hansa_read_values(const value_reader *reader, uint64_t first, size_t count, uint8_t *scratch) {
    assert(count <= LONGEST_READ && first + count <= (uint64_t)reader->view->count);
    size_t width = reader->view->element_bits / 8;
    uint8_t *gathered = scratch + (size_t)4 * LONGEST_READ;
    const uint8_t *data = reader->flat ? reader->flat + first * width : gathered;
    if (!reader->flat)
        hansa_gather(reader->view, first * width, gathered, count * width);
    if (reader->widens)
        hansa_cast_span(&reader->route, scratch, &data, count, false);
    return (wide_values){reader->widens ? scratch : data, count, reader->type};
}

float hansa_tensor_scale(const quant_scheme *quant, uint32_t maximum) {
    bool is_nvfp4 = quant->scaling == HANSA_SCALING_NVFP4;
    os_float_mode callers;
    os_use_default_floats(&callers);
    /* Being volatile keeps the arithmetic between the two changes of mode. */
    volatile float scale = float_of_bits(maximum);
    scale = scale / (is_nvfp4 ? 6 * 448 : quant->largest);
    scale = (is_nvfp4 ? scale < 0x1p-120F : scale == 0) ? 1 : scale;
    os_restore_floats(&callers);
    return scale;
}
