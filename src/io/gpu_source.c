#include "io/gpu_source.h"

#include "core/bytes.h"
#include "core/error.h"
#include "gpu/channel.h"
#include "gpu/operand.h"

#include <hansa/cuda.h>

#include <stdlib.h>

/* Opening an archive takes several small reads at its two ends, and each would wait for the GPU. So the ends
 * are fetched at the start. An index is under 1/8192 of an archive of numbers. */
enum { END_SIZE = 1024, INDEX_SHARE = 8192 };

typedef struct gpu_source {
    hansa_source source;
    const uint8_t *data;
    int device;
    size_t head_size, tail_size;
    uint8_t ends[];
} gpu_source;

static hansa_status read_gpu_at(const hansa_source *source, uint64_t offset, uint8_t *out, size_t size) {
    const gpu_source *own = source->user;
    uint64_t tail_start = own->source.size - own->tail_size;
    if (offset + size <= own->head_size)
        memcpy(out, own->ends + offset, size);
    else if (offset >= tail_start)
        memcpy(out, own->ends + own->head_size + (offset - tail_start), size);
    else
        return hansa_gpu_download(own->device, out, own->data + offset, size);
    return HANSA_OK;
}

static hansa_status fetch_ends(gpu_queue queue, gpu_source *own) {
    gpu_channel *channel = NULL;
    TRY(hansa_channel_take(queue.device, &channel));
    hansa_status status = hansa_gpu_copy(queue, channel->pinned, own->data, own->head_size);
    if (status == HANSA_OK)
        status = hansa_gpu_copy(queue, channel->pinned + own->head_size,
                                own->data + own->source.size - own->tail_size, own->tail_size);
    status = hansa_gpu_finish(queue, status);
    memcpy(own->ends, channel->pinned, own->head_size + own->tail_size);
    hansa_channel_return(channel);
    return status;
}

hansa_status hansa_source_from_cuda(const void *data, size_t size, void *stream, hansa_source **source) {
    REQUIRE_POINTER(source);
    if (!size)
        return hansa_source_from_memory(NULL, 0, source);
    REQUIRE_POINTER(data);
    gpu_queue queue = queue_of(stream);
    TRY(hansa_gpu_place(&queue, data, "the source"));
    size_t head_size = min_u64(size, END_SIZE);
    size_t tail_size = min_u64(min_u64(size, END_SIZE + size / INDEX_SHARE), CHANNEL_SIZE - END_SIZE);
    gpu_source *own = malloc(sizeof *own + head_size + tail_size);
    if (!own)
        return FAIL_MEMORY("a source");
    *own = (gpu_source){
        {.read_at = read_gpu_at, .user = own, .size = size}, data, queue.device, head_size, tail_size};
    hansa_status status = fetch_ends(queue, own);
    if (status == HANSA_OK)
        *source = &own->source;
    else
        free(own);
    return status;
}

const uint8_t *hansa_source_on_gpu(const hansa_source *source, int device) {
    const gpu_source *own = source->user;
    return source->read_at == read_gpu_at && own->device == device ? own->data : NULL;
}
