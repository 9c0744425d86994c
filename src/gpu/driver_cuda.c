/* NVIDIA's driver. It is loaded at the first call, and the kernels are given to it as images, so the library
 * links with nothing of CUDA's and loads where there is no driver. */
#include "gpu/driver.h"

#include "core/bytes.h"
#include "core/error.h"
#include "os/library.h"
#include "os/threads.h"

#include <cuda.h>
#include <stdatomic.h>

/* The build makes this from the .cu files. It defines `kernel_images`, each with its `file` and its
 * `image`. */
#include <kernel_images.h>

/* clang-format off */
#define DRIVER_FUNCTIONS(X)                                                                                  \
    X(cuCtxPopCurrent) X(cuCtxPushCurrent) X(cuDeviceGet) X(cuDeviceGetAttribute)                            \
    X(cuDevicePrimaryCtxRetain) X(cuFuncSetAttribute) X(cuGetErrorString)       \
    X(cuInit) X(cuLaunchKernel) X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync) X(cuMemHostAlloc)               \
    X(cuMemPoolCreate) X(cuMemPoolSetAttribute) X(cuMemcpyAsync) X(cuMemsetD8Async) X(cuModuleGetFunction)   \
    X(cuModuleLoadData) X(cuOccupancyMaxActiveBlocksPerMultiprocessor) X(cuPointerGetAttributes)             \
    X(cuStreamCreate) X(cuStreamSynchronize)
/* clang-format on */

/* cuda.h turns some of these names into those of later versions, such as cuCtxPopCurrent_v2. */
#define SYMBOL_OF(function) #function
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DECLARE(function) __typeof__(function) *function;
#define FIND(function)                                                                                       \
    if (!(*(void **)&cuda.function = os_find_symbol(library, SYMBOL_OF(function))))                          \
        return FAIL(HANSA_ERROR_UNSUPPORTED, "NVIDIA's driver is too old: it lacks %s; install a later one", \
                    #function);

static struct { DRIVER_FUNCTIONS(DECLARE) } cuda;

enum { MOST_KERNELS = 32 };

/* Scratch memory that stays with the pool. Getting it back from the system takes longer than most calls. */
static const cuuint64_t kept_scratch_size = 192 << 20;

typedef struct loaded_kernel {
    const gpu_kernel *kernel;
    CUfunction function;
    size_t capacity;
} loaded_kernel;

typedef struct gpu {
    atomic_bool is_open;
    int processors;
    CUcontext context;
    CUmemoryPool pool;
    CUmodule modules[COUNT_OF(kernel_images)];
    loaded_kernel kernels[MOST_KERNELS];
} gpu;

static os_once driver_loaded = OS_ONCE_INIT;
static saved_error driver_failure;
static os_lock lock = OS_LOCK_INIT;
static gpu gpus[MAX_GPUS];

static hansa_status check(CUresult result, const char *action) {
    if (result == CUDA_SUCCESS)
        return HANSA_OK;
    const char *cause = NULL;
    cuda.cuGetErrorString(result, &cause);
    return FAIL(result == CUDA_ERROR_OUT_OF_MEMORY ? HANSA_ERROR_OUT_OF_MEMORY : HANSA_ERROR_DEVICE,
                "CUDA cannot %s: %s", action, cause ? cause : "unknown error");
}

/* For a step that fails where the machine does not suit the kernels. */
static hansa_status check_support(CUresult result, const char *action) {
    hansa_status status = check(result, action);
    return status == HANSA_ERROR_DEVICE ? HANSA_ERROR_UNSUPPORTED : status;
}

static void refuse_in_child(void) {
    static const saved_error forked = {HANSA_ERROR_UNSUPPORTED, 0,
                                       "CUDA cannot be used in a forked child; start the process afresh"};
    if (driver_failure.status == HANSA_OK)
        driver_failure = forked;
}

static hansa_status find_and_start_driver(void) {
    void *library = os_load_library("libcuda.so.1");
    if (!library)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "NVIDIA's driver cannot be loaded: %s", os_library_error());
    DRIVER_FUNCTIONS(FIND)
    TRY(check_support(cuda.cuInit(0), "start"));
    return os_watch_forks(NULL, NULL, refuse_in_child) ? HANSA_OK : FAIL_MEMORY("a handler of forks");
}

static void load_driver(void) {
    hansa_save_error(find_and_start_driver(), &driver_failure);
}

static hansa_status need_driver(void) {
    os_run_once(&driver_loaded, load_driver);
    return driver_failure.status == HANSA_OK ? HANSA_OK : hansa_restore_error(&driver_failure);
}

static hansa_status leave(hansa_status status) {
    cuda.cuCtxPopCurrent(&(CUcontext){NULL});
    return status;
}

/* What an earlier try has made is kept, since that may have failed only for lack of memory. */
static hansa_status load_modules_and_pool(gpu *opened, int device) {
    for (size_t i = 0; i < COUNT_OF(kernel_images); i++)
        if (!opened->modules[i])
            TRY(check_support(cuda.cuModuleLoadData(&opened->modules[i], kernel_images[i].image),
                              "load Hansa's kernels"));
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    cuuint64_t kept = kept_scratch_size;
    if (!opened->pool)
        TRY(check_support(cuda.cuMemPoolCreate(&opened->pool, &properties), "make a pool of memory"));
    return check(cuda.cuMemPoolSetAttribute(opened->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept),
                 "set up a pool of memory");
}

static hansa_status open_device(gpu *opened, int device) {
    CUdevice handle = 0;
    TRY(check_support(cuda.cuDeviceGet(&handle, device), "find the device"));
    TRY(check(
        cuda.cuDeviceGetAttribute(&opened->processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle),
        "describe the device"));
    if (!opened->context)
        TRY(check(cuda.cuDevicePrimaryCtxRetain(&opened->context, handle), "open the device"));
    TRY(check(cuda.cuCtxPushCurrent(opened->context), "use the device"));
    TRY(leave(load_modules_and_pool(opened, device)));
    opened->is_open = true;
    return HANSA_OK;
}

hansa_status hansa_gpu_open(int device) {
    TRY(need_driver());
    if (device < 0 || device >= MAX_GPUS)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "the GPU's number is %d, and must be 0 to %d", device,
                    MAX_GPUS - 1);
    if (gpus[device].is_open)
        return HANSA_OK;
    os_acquire(&lock);
    hansa_status status = gpus[device].is_open ? HANSA_OK : open_device(&gpus[device], device);
    os_release(&lock);
    return status;
}

/* leave() must follow a success. */
static hansa_status enter(int device) {
    TRY(hansa_gpu_open(device));
    return check(cuda.cuCtxPushCurrent(gpus[device].context), "use the device");
}

hansa_status hansa_gpu_locate(const void *address, int *device) {
    TRY(need_driver());
    unsigned kind = 0;
    CUpointer_attribute questions[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *answers[] = {&kind, device};
    TRY(check(cuda.cuPointerGetAttributes(COUNT_OF(questions), questions, answers, (CUdeviceptr)address),
              "look up an address"));
    if (kind != CU_MEMORYTYPE_DEVICE)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "its memory is not a GPU's");
    return hansa_gpu_open(*device);
}

hansa_status hansa_gpu_allocate(gpu_queue queue, size_t size, uint8_t **memory) {
    CUdeviceptr address = 0;
    TRY(enter(queue.device));
    CUresult result = cuda.cuMemAllocFromPoolAsync(&address, size, gpus[queue.device].pool, queue.stream);
    *memory = result == CUDA_SUCCESS ? (uint8_t *)address : NULL;
    return leave(result == CUDA_ERROR_OUT_OF_MEMORY
                     ? FAIL(HANSA_ERROR_OUT_OF_MEMORY,
                            "out of memory on GPU %d for %zu bytes of scratch space", queue.device, size)
                     : check(result, "allocate memory"));
}

/* It runs after failures too, so it must leave their message alone. */
void hansa_gpu_free(gpu_queue queue, uint8_t *memory) {
    if (!memory || cuda.cuCtxPushCurrent(gpus[queue.device].context) != CUDA_SUCCESS)
        return;
    cuda.cuMemFreeAsync((CUdeviceptr)memory, queue.stream);
    leave(HANSA_OK);
}

hansa_status hansa_gpu_new_queue(int device, gpu_queue *queue) {
    CUstream stream = NULL;
    TRY(enter(device));
    TRY(leave(check(cuda.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "make a stream")));
    *queue = (gpu_queue){device, stream};
    return HANSA_OK;
}

hansa_status hansa_gpu_new_pinned(int device, size_t size, uint8_t **memory) {
    TRY(enter(device));
    return leave(check(cuda.cuMemHostAlloc((void **)memory, size, CU_MEMHOSTALLOC_DEVICEMAP), "pin memory"));
}

hansa_status hansa_gpu_copy(gpu_queue queue, void *to, const void *from, size_t size) {
    TRY(enter(queue.device));
    return leave(check(cuda.cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, size, queue.stream), "copy"));
}

hansa_status hansa_gpu_zero(gpu_queue queue, void *memory, size_t size) {
    TRY(enter(queue.device));
    return leave(check(cuda.cuMemsetD8Async((CUdeviceptr)memory, 0, size, queue.stream), "clear memory"));
}

static hansa_status load_kernel(const gpu *opened, const gpu_kernel *kernel, loaded_kernel *loaded) {
    CUfunction function = NULL;
    size_t module = 0;
    while (module + 1 < COUNT_OF(kernel_images) && strcmp(kernel_images[module].file, kernel->file) != 0)
        module++;
    TRY(check(cuda.cuModuleGetFunction(&function, opened->modules[module], kernel->name), "load a kernel"));
    TRY(check_support(cuda.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                              (int)kernel->shared_size),
                      "give a kernel its shared memory"));
    int blocks = 0;
    TRY(check(cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, (int)kernel->threads,
                                                               kernel->shared_size),
              "size a kernel's grid"));
    *loaded = (loaded_kernel){kernel, function, (size_t)blocks * (size_t)opened->processors};
    return HANSA_OK;
}

static hansa_status find_kernel(int device, const gpu_kernel *kernel, loaded_kernel *found) {
    loaded_kernel *known = gpus[device].kernels;
    os_acquire(&lock);
    /* Any kernels past the table's end would take turns in its last place. */
    while (known->kernel && known->kernel != kernel && known < gpus[device].kernels + MOST_KERNELS - 1)
        known++;
    hansa_status status = known->kernel == kernel ? HANSA_OK : load_kernel(&gpus[device], kernel, known);
    *found = *known;
    os_release(&lock);
    return status;
}

hansa_status hansa_gpu_capacity(int device, const gpu_kernel *kernel, size_t *blocks) {
    loaded_kernel found;
    TRY(enter(device));
    TRY(leave(find_kernel(device, kernel, &found)));
    *blocks = found.capacity;
    return HANSA_OK;
}

hansa_status hansa_gpu_launch(gpu_queue queue, const gpu_kernel *kernel, size_t blocks, const void *job) {
    loaded_kernel found;
    TRY(enter(queue.device));
    hansa_status status = find_kernel(queue.device, kernel, &found);
    if (status == HANSA_OK)
        status = check(cuda.cuLaunchKernel(found.function, (unsigned)blocks, 1, 1, kernel->threads, 1, 1,
                                           (unsigned)kernel->shared_size, queue.stream,
                                           (void *[]){(void *)job}, NULL),
                       "start a kernel");
    return leave(status);
}

hansa_status hansa_gpu_wait(gpu_queue queue) {
    TRY(enter(queue.device));
    return leave(check(cuda.cuStreamSynchronize(queue.stream), "finish the stream's work"));
}
