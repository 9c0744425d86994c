#include "gpu/channel.h"

#include "core/bytes.h"
#include "core/error.h"
#include "os/threads.h"

#include <stdlib.h>

static os_lock lock = OS_LOCK_INIT;
static gpu_channel *idle[MAX_GPUS];

hansa_status hansa_channel_take(int device, gpu_channel **channel) {
    /* This also keeps a forked child from a lock that it inherited. */
    TRY(hansa_gpu_open(device));
    os_acquire(&lock);
    gpu_channel *taken = idle[device];
    idle[device] = taken ? taken->next_idle : NULL;
    os_release(&lock);
    if (!taken && !(taken = calloc(1, sizeof *taken)))
        return FAIL_MEMORY("a channel to the GPU");
    taken->queue.device = device;
    hansa_status status = taken->queue.stream ? HANSA_OK : hansa_gpu_new_queue(device, &taken->queue);
    if (status == HANSA_OK && !taken->pinned)
        status = hansa_gpu_new_pinned(device, CHANNEL_SIZE, &taken->pinned);
    /* One that is half made is finished by its next user. */
    if (status == HANSA_OK)
        *channel = taken;
    else
        hansa_channel_return(taken);
    return status;
}

void hansa_channel_return(gpu_channel *channel) {
    if (!channel)
        return;
    os_acquire(&lock);
    channel->next_idle = idle[channel->queue.device];
    idle[channel->queue.device] = channel;
    os_release(&lock);
}

hansa_status hansa_gpu_finish(gpu_queue queue, hansa_status status) {
    if (status == HANSA_OK)
        return hansa_gpu_wait(queue);
    saved_error first;
    hansa_save_error(status, &first);
    hansa_gpu_wait(queue);
    return hansa_restore_error(&first);
}

static hansa_status transfer(int device, uint8_t *to, const uint8_t *from, size_t size, bool uploads) {
    gpu_channel *channel = NULL;
    hansa_status status = hansa_channel_take(device, &channel);
    for (size_t done = 0; status == HANSA_OK && done < size; done += CHANNEL_SIZE) {
        size_t part = min_u64(size - done, CHANNEL_SIZE);
        if (uploads)
            memcpy(channel->pinned, from + done, part);
        status = hansa_gpu_finish(channel->queue,
                                  hansa_gpu_copy(channel->queue, uploads ? to + done : channel->pinned,
                                                 uploads ? channel->pinned : from + done, part));
        if (!uploads)
            memcpy(to + done, channel->pinned, part);
    }
    hansa_channel_return(channel);
    return status;
}

hansa_status hansa_gpu_upload(int device, void *to, const void *from, size_t size) {
    return transfer(device, to, from, size, true);
}

hansa_status hansa_gpu_download(int device, void *to, const void *from, size_t size) {
    return transfer(device, to, from, size, false);
}
