/* Casts on a GPU: choosing the kernel, and keeping its tables. */
#include "cast/cast.h"
#include "cast/gpu_kernels.h"
#include "core/bytes.h"
#include "core/error.h"
#include "gpu/channel.h"
#include "gpu/operand.h"

#include <hansa/cuda.h>

#include <stdatomic.h>
#include <stdlib.h>

#define NARROWS(name)                                                                                        \
    { "cast/lookup.cu", name, NARROW_THREADS, sizeof(narrow_memory) }
#define WIDENS(name)                                                                                         \
    { "cast/lookup.cu", name, WIDEN_THREADS, sizeof(widen_memory) }

/* By whether the wide type has 32 bits, and whether the narrow one has 4. */
static const gpu_kernel narrowing_kernels[2][2] = {
    {NARROWS("hansa_cast_16_to_8"), NARROWS("hansa_cast_16_to_4")},
    {NARROWS("hansa_cast_32_to_8"), NARROWS("hansa_cast_32_to_4")}};
static const gpu_kernel widening_kernels[2][2] = {
    {WIDENS("hansa_cast_8_to_16"), WIDENS("hansa_cast_4_to_16")},
    {WIDENS("hansa_cast_8_to_32"), WIDENS("hansa_cast_4_to_32")}};

/* It holds the cast of every 16-bit float, or of every byte of codes. */
typedef struct cast_table {
    hansa_dtype from, to;
    unsigned from_bits;
    bool saturates;
    uint8_t *on_device;
    struct cast_table *next;
} cast_table;

/* Tables are only ever added, and last as long as the process. */
static _Atomic(cast_table *) tables[MAX_GPUS];

/* `room` holds the inputs, and after them the results. */
static hansa_status fill_table(const cast_table *table, uint8_t *room, size_t inputs_size, size_t size) {
    size_t step = table->from_bits == 16 ? 2 : 1;
    for (size_t at = 0; at < inputs_size; at += step)
        store_le(room + at, at / step, step);
    int64_t count = (int64_t)(8 * inputs_size / table->from_bits);
    hansa_tensor from = {
        sizeof from, room, inputs_size, 0,
        table->from, 1,    &count,      .flags = table->from_bits == 8 ? HANSA_TENSOR_UNPACKED : 0};
    hansa_tensor to = {
        sizeof to, room + inputs_size, size, 0, table->to, 1, &count, .flags = HANSA_TENSOR_UNPACKED};
    return hansa_cast(NULL, &from, &to,
                      &(hansa_cast_options){sizeof(hansa_cast_options), .saturate = table->saturates});
}

/* Any stream may use the table next, so it is made on a stream of ours, which is then waited for. */
static hansa_status send_table(int device, cast_table *table) {
    bool narrows = table->from_bits == 16;
    size_t inputs_size = narrows ? 2 * sizeof(narrow_memory) : 256;
    size_t size = narrows ? sizeof(narrow_memory) : sizeof(widen_memory);
    gpu_channel *channel = NULL;
    TRY(hansa_channel_take(device, &channel));
    memset(channel->pinned + inputs_size, 0, size);
    hansa_status status = fill_table(table, channel->pinned, inputs_size, size);
    if (status == HANSA_OK)
        status = hansa_gpu_allocate(channel->queue, size, &table->on_device);
    if (status == HANSA_OK)
        status = hansa_gpu_copy(channel->queue, table->on_device, channel->pinned + inputs_size, size);
    status = hansa_gpu_finish(channel->queue, status);
    if (status != HANSA_OK)
        hansa_gpu_free(channel->queue, table->on_device);
    hansa_channel_return(channel);
    return status;
}

static hansa_status find_table(int device, cast_table wanted, const uint8_t **on_device) {
    cast_table *table = tables[device];
    while (table && (table->from != wanted.from || table->to != wanted.to ||
                     table->from_bits != wanted.from_bits || table->saturates != wanted.saturates))
        table = table->next;
    if (!table) {
        if (!(table = malloc(sizeof *table)))
            return FAIL_MEMORY("a cast's table");
        *table = wanted;
        hansa_status status = send_table(device, table);
        if (status != HANSA_OK) {
            free(table);
            return status;
        }
        while (!atomic_compare_exchange_weak(&tables[device], &table->next, table))
            continue;
    }
    *on_device = table->on_device;
    return HANSA_OK;
}

static bool is_wide(const tensor_view *view) {
    return view->type->kind == KIND_FLOAT && (view->type->bits == 16 || view->type->bits == 32);
}

static bool is_narrow(const tensor_view *view) {
    return view->type->kind == KIND_FLOAT && (view->type->bits == 8 || view->type->bits == 4);
}

static hansa_status launch(gpu_queue queue, const tensor_view *from, const tensor_view *to, bool saturates,
                           cast_job job) {
    bool narrows = is_wide(from);
    const tensor_view *wide = narrows ? from : to;
    const tensor_view *narrow = narrows ? to : from;
    const gpu_kernel *kernel = &(
        narrows ? narrowing_kernels : widening_kernels)[wide->element_bits == 32][narrow->element_bits == 4];
    cast_table table = {.from = from->element_bits == 32 ? HANSA_BFLOAT16 : from->type->code,
                        .to = to->type->code,
                        .from_bits = narrows ? 16 : from->element_bits,
                        .saturates = saturates};
    TRY(find_table(queue.device, table, &job.table));
    size_t blocks =
        divide_up(wide->nbytes, sizeof(vec16) * kernel->threads * (narrows ? NARROW_LOADS : WIDEN_LOADS));
    size_t most_blocks = INT32_MAX;
    if (narrows)
        TRY(hansa_gpu_capacity(queue.device, kernel, &most_blocks));
    return hansa_gpu_launch(queue, kernel, min_u64(blocks, most_blocks), &job);
}

hansa_status hansa_cuda_cast(const hansa_tensor *src, const hansa_tensor *dst,
                             const hansa_cast_options *options, void *stream) {
    gpu_queue queue = queue_of(stream);
    tensor_view from;
    tensor_view to;
    cast_pair pair;
    TRY(hansa_gpu_import(&queue, src, "src", &from));
    TRY(hansa_gpu_import(&queue, dst, "dst", &to));
    TRY(hansa_cast_pair_of(&to, &from, options, &pair));
    if (!(is_wide(&from) && is_narrow(&to)) && !(is_narrow(&from) && is_wide(&to)))
        return FAIL(
            HANSA_ERROR_UNSUPPORTED,
            "%s cannot be cast to %s on a GPU, where one type must be float32, bfloat16 or float16, and "
            "the other a float of 8 or 4 bits; cast it on the CPU",
            from.type->name, to.type->name);
    if (!from.count)
        return HANSA_OK;
    staged_operand staged[] = {{view_first_byte(&from), from.nbytes, false, NULL},
                               {view_first_byte(&to), to.nbytes, true, NULL}};
    hansa_status status = hansa_gpu_stage(queue, &staged[0], hansa_views_overlap(&from, &to));
    if (status == HANSA_OK)
        status = hansa_gpu_stage(queue, &staged[1], false);
    if (status == HANSA_OK)
        status = launch(queue, &from, &to, pair.saturates,
                        (cast_job){staged[0].aligned, staged[1].aligned, NULL, (size_t)from.count});
    return hansa_gpu_unstage(queue, staged, COUNT_OF(staged), status);
}
