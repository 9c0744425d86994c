#include "faults.h"

#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>

static _Atomic fault_kind counted_kind = FAULT_KINDS;
static atomic_size_t steps_taken, failing_step;
static atomic_long live_blocks;

static bool fails(fault_kind kind) {
    return kind == counted_kind && ++steps_taken == failing_step;
}

static void *counted(void *block) {
    live_blocks += block != NULL;
    if (!block)
        errno = ENOMEM;
    return block;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses) */
#define WRAP(type, name, parameters)                                                                         \
    type __real_##name parameters;                                                                           \
    type __wrap_##name parameters;                                                                           \
    type __wrap_##name parameters
#define WRAP_ALLOCATOR(name, parameters, arguments)                                                          \
    WRAP(void *, name, parameters) {                                                                         \
        return counted(fails(FAULT_ALLOCATION) ? NULL : __real_##name arguments);                            \
    }
#define WRAP_RELEASE(type, name)                                                                             \
    WRAP(type, name, (void *block)) {                                                                        \
        live_blocks -= block != NULL;                                                                        \
        return __real_##name(block);                                                                         \
    }

/* clang-format off */
WRAP_ALLOCATOR(malloc, (size_t size), (size))
WRAP_ALLOCATOR(calloc, (size_t count, size_t size), (count, size))
WRAP_ALLOCATOR(ZSTD_createCCtx, (void), ())
WRAP_ALLOCATOR(ZSTD_createDCtx, (void), ())
WRAP_RELEASE(size_t, ZSTD_freeCCtx)
WRAP_RELEASE(size_t, ZSTD_freeDCtx)

WRAP(void, free, (void *block)) {
    live_blocks -= block != NULL;
    __real_free(block);
}

WRAP(void *, realloc, (void *block, size_t size)) {
    void *grown = fails(FAULT_ALLOCATION) ? NULL : __real_realloc(block, size);
    return block ? grown : counted(grown);
}

#ifdef _WIN32
/* The C library's DLL is called through these pointers. */
static void *allocate_aligned(size_t size, size_t alignment) {
    extern void *(*__real___imp__aligned_malloc)(size_t, size_t);
    return counted(fails(FAULT_ALLOCATION) ? NULL : __real___imp__aligned_malloc(size, alignment));
}

static void free_aligned(void *block) {
    extern void (*__real___imp__aligned_free)(void *);
    live_blocks -= block != NULL;
    __real___imp__aligned_free(block);
}

void *(*__wrap___imp__aligned_malloc)(size_t, size_t) = allocate_aligned;
void (*__wrap___imp__aligned_free)(void *) = free_aligned;
#else
WRAP_ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size))

WRAP(int, pthread_create, (pthread_t *thread, const pthread_attr_t *settings, void *(*start)(void *), void *user)) {
    return fails(FAULT_ALLOCATION) ? EAGAIN : __real_pthread_create(thread, settings, start, user);
}
#endif
/* clang-format on */
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

/* Jansson 2.14 ignores a failure to grow its buffer for a token, which doubles from 16 bytes. */
static void *allocate_for_jansson(size_t size) {
    bool may_be_for_a_token = size > 16 && !(size & (size - 1));
    return may_be_for_a_token ? counted(__real_malloc(size)) : __wrap_malloc(size);
}

static int read_in_order(void *user, void *out, size_t capacity, size_t *size) {
    return fails(FAULT_READ) ? ESTALE : trickle(user, out, capacity, size);
}

static int read_anywhere(void *user, uint64_t offset, void *out, size_t size) {
    memcpy(out, ((const bytes *)user)->data + offset, size);
    return fails(FAULT_READ) ? ESTALE : 0;
}

static int append(void *user, const void *data, size_t size) {
    bytes *out = user;
    if (fails(FAULT_WRITE) || size > RESULT_CAPACITY - out->size)
        return ENOSPC;
    memcpy(out->data + out->size, data, size);
    out->size += size;
    return 0;
}

hansa_status open_faulty_source(bytes *in, bool is_pipe, hansa_source **source) {
    return is_pipe ? hansa_source_from_read(read_in_order, in, source)
                   : hansa_source_from_read_at(read_anywhere, in, in->size, source);
}

hansa_status open_faulty_sink(bytes *out, hansa_sink **sink) {
    return hansa_sink_from_write(append, out, sink);
}

static hansa_status run_with_fault(fault_kind kind, size_t step, faulty_job *job, bytes *out) {
    long live_before = live_blocks;
    out->size = 0;
    steps_taken = 0;
    failing_step = step;
    counted_kind = kind;
    hansa_status status = job(out);
    counted_kind = FAULT_KINDS;
    if (live_blocks != live_before)
        fail_msg("%ld blocks leak when step %zu fails: %s", live_blocks - live_before, step,
                 hansa_last_error());
    return status;
}

size_t fail_each_in_turn(fault_kind kind, faulty_job *job) {
    static uint8_t memory[2][RESULT_CAPACITY];
    bytes whole = {memory[0], 0};
    bytes out = {memory[1], 0};
    json_set_alloc_funcs(allocate_for_jansson, __wrap_free);
    assert_ok(run_with_fault(kind, 0, job, &whole));
    const char *stride = getenv("HANSA_TEST_STRIDE");
    size_t step_count = steps_taken;
    for (size_t step = 1;; step += stride && step_count > 200 ? strtoul(stride, NULL, 10) : 1) {
        hansa_status status = run_with_fault(kind, step, job, &out);
        if (steps_taken < step)
            return step - 1;
        /* Some allocations, such as a thread's, can be done without. */
        bool is_right =
            kind != FAULT_ALLOCATION
                ? status == HANSA_ERROR_IO && hansa_last_errno() == (kind == FAULT_READ ? ESTALE : ENOSPC)
            : status == HANSA_OK ? same_bytes(out, whole)
                                 : status == HANSA_ERROR_OUT_OF_MEMORY;
        if (!is_right)
            fail_msg("when step %zu of kind %d fails, the result is '%s': %s", step, (int)kind,
                     hansa_status_string(status), hansa_last_error());
    }
}
