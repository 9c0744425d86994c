/* gpu/driver.h on the CPU. A queue does nothing until it is waited for, so a missing wait gives wrong
 * results. Under AddressSanitizer, device memory has exact bounds, and only the queues' work may touch it. */
#include "driver_emulated.h"

#include "core/bytes.h"
#include "core/error.h"
#include "gpu/driver.h"
#include "lanes.h"

#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>

enum { PINNED = -1, MOST_SHARED_MEMORY = 99 << 10, MOST_JOB_SIZE = 4096, BLOCKS_AT_ONCE = 3 };

typedef struct allocation {
    uint8_t *data;
    size_t size;
    int device; /* or PINNED */
    struct allocation *next;
} allocation;

typedef enum work_kind { COPY, ZERO, LAUNCH, FREE } work_kind;

typedef struct work {
    gpu_queue queue;
    work_kind kind;
    void *to;
    const void *from;
    size_t size; /* or the number of blocks */
    const emulated_kernel *kernel;
    struct work *next;
    uint8_t *job;
} work;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static allocation *allocations;
static work *pending;
static driver_counts counts;
static size_t calls_to_failure;
static size_t streams;

static hansa_status unlock(hansa_status status) {
    pthread_mutex_unlock(&lock);
    return status;
}

/* unlock() must follow a success. */
static hansa_status enter(int device) {
    TRY(hansa_gpu_open(device));
    pthread_mutex_lock(&lock);
    return calls_to_failure && !--calls_to_failure ? unlock(FAIL_MEMORY("the emulated driver")) : HANSA_OK;
}

driver_counts count_driver_calls(void) {
    return counts;
}

void fail_driver_call(size_t number) {
    calls_to_failure = number;
}

bool driver_call_failed(void) {
    bool failed = !calls_to_failure;
    calls_to_failure = 0;
    return failed;
}

hansa_status hansa_gpu_open(int device) {
    return device >= 0 && device < EMULATED_GPUS
               ? HANSA_OK
               : FAIL(HANSA_ERROR_UNSUPPORTED, "there is no GPU %d", device);
}

/* ---- Memory ---- */

/* The link to the allocation that holds these bytes, or the list's end. */
static allocation **holder_of(const void *start, size_t size) {
    allocation **link = &allocations;
    while (*link && ((uintptr_t)start < (uintptr_t)(*link)->data ||
                     (uintptr_t)start + size > (uintptr_t)(*link)->data + (*link)->size))
        link = &(*link)->next;
    return link;
}

static uint8_t *new_memory(int device, size_t size) {
    allocation *made = malloc(sizeof *made);
    void *data = NULL;
    if (!size || !made || posix_memalign(&data, 256, size) != 0)
        abort();
    *made = (allocation){memset(data, 0xCD, size), size, device, allocations};
    allocations = made;
    if (device != PINNED)
        ASAN_POISON_MEMORY_REGION(data, size);
    return data;
}

static void show_device_memory(int device, bool shown) {
    for (const allocation *each = allocations; each; each = each->next) {
        if (each->device == device && shown)
            ASAN_UNPOISON_MEMORY_REGION(each->data, each->size);
        if (each->device == device && !shown)
            ASAN_POISON_MEMORY_REGION(each->data, each->size);
    }
}

hansa_status hansa_gpu_locate(const void *address, int *device) {
    pthread_mutex_lock(&lock);
    const allocation *holder = *holder_of(address, 1);
    *device = holder ? holder->device : PINNED;
    return unlock(*device == PINNED ? FAIL(HANSA_ERROR_INVALID_ARGUMENT, "its memory is not a GPU's")
                                    : HANSA_OK);
}

hansa_status hansa_gpu_allocate(gpu_queue queue, size_t size, uint8_t **memory) {
    *memory = NULL;
    TRY(enter(queue.device));
    *memory = new_memory(queue.device, size);
    counts.allocations++;
    return unlock(HANSA_OK);
}

hansa_status hansa_gpu_new_pinned(int device, size_t size, uint8_t **memory) {
    TRY(enter(device));
    *memory = new_memory(PINNED, size);
    return unlock(HANSA_OK);
}

/* ---- Queues ---- */

hansa_status hansa_gpu_new_queue(int device, gpu_queue *queue) {
    TRY(enter(device));
    *queue = (gpu_queue){device, (void *)++streams};
    return unlock(HANSA_OK);
}

/* It unlocks. */
static hansa_status put(work wanted, const void *job) {
    size_t job_size = job ? wanted.kernel->job_size : 0;
    work *item = malloc(sizeof *item + job_size);
    if (!item)
        abort();
    *item = wanted;
    if (job)
        item->job = memcpy(item + 1, job, job_size);
    work **end = &pending;
    while (*end)
        end = &(*end)->next;
    *end = item;
    return unlock(HANSA_OK);
}

void hansa_gpu_free(gpu_queue queue, uint8_t *memory) {
    if (!memory)
        return;
    pthread_mutex_lock(&lock);
    counts.allocations--;
    put((work){queue, FREE, .to = memory}, NULL);
}

hansa_status hansa_gpu_copy(gpu_queue queue, void *to, const void *from, size_t size) {
    TRY(enter(queue.device));
    return put((work){queue, COPY, to, from, .size = size}, NULL);
}

hansa_status hansa_gpu_zero(gpu_queue queue, void *memory, size_t size) {
    TRY(enter(queue.device));
    return put((work){queue, ZERO, memory, .size = size}, NULL);
}

/* So few that a kernel's loops over its work take several turns. */
hansa_status hansa_gpu_capacity(int device, const gpu_kernel *kernel, size_t *blocks) {
    (void)kernel;
    TRY(enter(device));
    *blocks = BLOCKS_AT_ONCE;
    return unlock(HANSA_OK);
}

hansa_status hansa_gpu_launch(gpu_queue queue, const gpu_kernel *kernel, size_t blocks, const void *job) {
    const emulated_kernel *found = find_kernel(kernel->name);
    if (!found || !strstr(found->file, kernel->file) || found->threads != kernel->threads ||
        found->shared_size != kernel->shared_size || found->shared_size > MOST_SHARED_MEMORY ||
        found->job_size > MOST_JOB_SIZE || !blocks)
        return FAIL(HANSA_ERROR_DEVICE, "%s cannot be started so", kernel->name);
    TRY(enter(queue.device));
    return put((work){queue, LAUNCH, .size = blocks, .kernel = found}, job);
}

/* Returns NULL, or what was wrong with it. */
static const char *perform(const work *item) {
    if (item->kind == LAUNCH)
        return run_kernel(item->kernel, (unsigned)item->size, item->job);
    allocation **link = holder_of(item->to, max_u64(item->size, 1));
    allocation *holder = *link;
    if (!holder || (item->kind == COPY && !*holder_of(item->from, item->size)))
        return "memory is neither the device's nor pinned";
    if (item->kind == COPY) {
        memcpy(item->to, item->from, item->size);
    } else if (item->kind == ZERO) {
        memset(item->to, 0, item->size);
    } else {
        *link = holder->next;
        free(holder->data);
        free(holder);
    }
    return NULL;
}

/* As on a GPU, a wait that fails has still ended the queue's work. */
hansa_status hansa_gpu_wait(gpu_queue queue) {
    hansa_status status = HANSA_OK;
    pthread_mutex_lock(&lock);
    counts.waits++;
    show_device_memory(queue.device, true);
    for (work **link = &pending; *link;) {
        work *item = *link;
        if (item->queue.device != queue.device || item->queue.stream != queue.stream) {
            link = &item->next;
            continue;
        }
        const char *fault = perform(item);
        if (fault && status == HANSA_OK)
            status = FAIL(HANSA_ERROR_DEVICE, "%s: %s", item->kernel ? item->kernel->name : "a copy", fault);
        *link = item->next;
        free(item);
    }
    show_device_memory(queue.device, false);
    TRY(unlock(status));
    TRY(enter(queue.device));
    return unlock(HANSA_OK);
}
