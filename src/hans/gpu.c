/* HANS on a GPU: checking the operands, starting the kernels, and explaining their failures. */
#include "core/error.h"
#include "gpu/channel.h"
#include "gpu/operand.h"
#include "hans/gpu_kernels.h"
#include "hans/layout.h"

#include <hansa/cuda.h>

/* For values of 2 and of 4 bytes. */
#define BOTH_WIDTHS(file, name, threads, memory)                                                             \
    { {file, name "_2", threads, sizeof(memory)}, {file, name "_4", threads, sizeof(memory)}, }

static const gpu_kernel count_kernels[] =
    BOTH_WIDTHS("hans/encode.cu", "hansa_hans_count", COUNT_THREADS, count_memory);
static const gpu_kernel rank_kernel = {"hans/encode.cu", "hansa_hans_rank", RANK_THREADS,
                                       sizeof(rank_memory)};
static const gpu_kernel measure_kernels[] =
    BOTH_WIDTHS("hans/encode.cu", "hansa_hans_measure", MEASURE_THREADS, measure_memory);
static const gpu_kernel place_kernel = {"hans/encode.cu", "hansa_hans_place", PLACE_THREADS,
                                        sizeof(place_memory)};
static const gpu_kernel pack_kernels[] =
    BOTH_WIDTHS("hans/encode.cu", "hansa_hans_pack", LINE_THREADS, pack_memory);
static const gpu_kernel unpack_kernels[] =
    BOTH_WIDTHS("hans/decode.cu", "hansa_hans_unpack", UNPACK_THREADS, unpack_memory);

static hansa_status launch_encoding(gpu_queue queue, const hans_job *job, const hans_encoding *encoding) {
    size_t form = job->form.width / 4;
    if (encoding->counted_rows) {
        size_t capacity = 0;
        TRY(hansa_gpu_capacity(queue.device, &count_kernels[form], &capacity));
        TRY(hansa_gpu_zero(queue, encoding->plan, sizeof(uint32_t[256])));
        TRY(hansa_gpu_launch(queue, &count_kernels[form],
                             min_u64(capacity, divide_up(encoding->counted_rows, COUNT_ROWS)), encoding));
    }
    size_t core_blocks = divide_up((size_t)encoding->core_tiles * TILE_ROWS, MEASURE_ROWS);
    TRY(hansa_gpu_launch(queue, &rank_kernel, 1, encoding));
    TRY(hansa_gpu_launch(queue, &measure_kernels[form], job->cores * core_blocks, encoding));
    TRY(hansa_gpu_launch(queue, &place_kernel, job->cores, encoding));
    return hansa_gpu_launch(queue, &pack_kernels[form], job->cores * CORE_BLOCKS, encoding);
}

static hansa_status encode(gpu_queue queue, const hans_job *job, const hans_operands *operands) {
    hans_encoding encoding = {
        .operands = *operands,
        .division = hans_division(job),
        .counted_rows = (uint32_t)hans_counted_rows(job),
        .core_tiles = (uint32_t)divide_up(share_of(hans_division(job), job->cores - 1).rows, TILE_ROWS)};
    size_t tiles_size = job->cores * encoding.core_tiles * sizeof(tile_place);
    uint8_t *scratch = NULL;
    TRY(hansa_gpu_allocate(queue, sizeof(encoding_plan) + tiles_size + job->rows, &scratch));
    encoding.plan = (encoding_plan *)scratch;
    encoding.tiles = (tile_place *)(scratch + sizeof(encoding_plan));
    encoding.widths = scratch + sizeof(encoding_plan) + tiles_size;
    hansa_status status = launch_encoding(queue, job, &encoding);
    hansa_gpu_free(queue, scratch);
    return status;
}

/* Only the header says how many cores there are, so blocks are started for as many as there can be. */
static hansa_status decode(gpu_queue queue, const hans_job *job, const hans_operands *operands) {
    return hansa_gpu_launch(queue, &unpack_kernels[job->form.width / 4], hans_most_cores(job) * CORE_BLOCKS,
                            operands);
}

static hansa_status run(gpu_queue queue, const hans_job *job, bool encodes, uint32_t *failed) {
    staged_operand staged[] = {{job->values, job->tensor.nbytes, !encodes, NULL},
                               {job->mantissa.data, job->mantissa.size, encodes, NULL},
                               {job->var.data, job->var.size, encodes, NULL}};
    hansa_status status = HANSA_OK;
    for (size_t i = 0; i < COUNT_OF(staged) && status == HANSA_OK; i++)
        status = hansa_gpu_stage(queue, &staged[i], false);
    hans_operands operands = {staged[0].aligned,    job->pdf.data,   staged[1].aligned, job->fixed.data,
                              staged[2].aligned,    job->fixed.size, job->var.size,     (uint32_t)job->rows,
                              job->options.reshuff, failed};
    if (status == HANSA_OK)
        status = (encodes ? encode : decode)(queue, job, &operands);
    return hansa_gpu_unstage(queue, staged, COUNT_OF(staged), status);
}

/* The CPU looks at the pdf and the header, so that its messages serve both. */
static hansa_status explain(int device, hans_job job, bool encodes, uint32_t failed) {
    uint8_t pdf[sizeof(uint32_t[256])];
    uint8_t header[HANS_HEADER_SIZE];
    uint8_t top_bytes[256];
    TRY(hansa_gpu_download(device, pdf, job.pdf.data, sizeof pdf));
    TRY(hansa_gpu_download(device, header, job.fixed.data, sizeof header));
    job.pdf.data = pdf;
    job.fixed.data = header;
    TRY(hansa_hans_rank_bytes(&job, top_bytes));
    if (encodes)
        return hansa_hans_refuse_spill(&job, failed);
    TRY(hansa_hans_check_header(&job));
    return hansa_hans_refuse_stream(failed - 1);
}

static hansa_status run_and_wait(gpu_queue queue, const hans_job *job, bool encodes) {
    gpu_channel *channel = NULL;
    TRY(hansa_channel_take(queue.device, &channel));
    uint32_t *report = (uint32_t *)channel->pinned;
    *report = 0;
    hansa_status status = hansa_gpu_finish(queue, run(queue, job, encodes, report));
    uint32_t failed = *report;
    hansa_channel_return(channel);
    return status == HANSA_OK && failed ? explain(queue.device, *job, encodes, failed) : status;
}

static hansa_status place_operands(gpu_queue *queue, const hans_job *job, const char *tensor_name) {
    if (!job->values)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "%s must be contiguous, since it is on a GPU", tensor_name);
    TRY(hansa_gpu_place(queue, job->values, tensor_name));
    TRY(hansa_gpu_place(queue, job->pdf.data, "pdf"));
    TRY(hansa_gpu_place(queue, job->mantissa.data, "mantissa"));
    TRY(hansa_gpu_place(queue, job->fixed.data, "fixed"));
    return job->var.size ? hansa_gpu_place(queue, job->var.data, "var") : HANSA_OK;
}

hansa_status hansa_cuda_hans_encode(const hansa_tensor *input, const hansa_tensor *pdf,
                                    const hansa_tensor *mantissa, const hansa_tensor *fixed,
                                    const hansa_tensor *var, const hansa_hans_options *options,
                                    uint32_t *failed, void *stream) {
    hans_job job;
    gpu_queue queue = queue_of(stream);
    TRY(hansa_hans_prepare(HANSA_DEVICE_CUDA, input, "the input", pdf, mantissa, fixed, var, options, &job));
    TRY(hansa_hans_check_room(&job));
    TRY(place_operands(&queue, &job, "the input"));
    bool can_fail = !job.options.statistic || job.var.size < job.rows * ROW_VALUES;
    return failed || !can_fail ? run(queue, &job, true, failed) : run_and_wait(queue, &job, true);
}

hansa_status hansa_cuda_hans_decode(const hansa_tensor *mantissa, const hansa_tensor *fixed,
                                    const hansa_tensor *var, const hansa_tensor *pdf, const hansa_tensor *out,
                                    const hansa_hans_options *options, uint32_t *failed, void *stream) {
    hans_job job;
    gpu_queue queue = queue_of(stream);
    TRY(hansa_hans_prepare(HANSA_DEVICE_CUDA, out, "out", pdf, mantissa, fixed, var, options, &job));
    TRY(place_operands(&queue, &job, "out"));
    return failed ? run(queue, &job, false, failed) : run_and_wait(queue, &job, false);
}
