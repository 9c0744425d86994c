#include "lanes.h"

#include "core/bytes.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>

#ifdef LANES_ARE_THREADS
#include <sanitizer/tsan_interface.h>
#define FOR_TSAN(...) __VA_ARGS__
#else
#define FOR_TSAN(...)
#endif

enum { MOST_KERNELS = 32, MOST_THREADS = 1024, MOST_COPIES = 256, STACK_WORDS = 8 << 10 };

typedef struct coroutine {
    uint64_t *stack_pointer;
    void *fiber;
} coroutine;

typedef struct lane {
    coroutine context;
    meeting_kind kind;
    int line;
    uint32_t value;
    unsigned barriers[KERNEL_END]; /* how many of each kind it has passed */
    unsigned groups, copies_started, copies_taken;
    pending_copy copies[MOST_COPIES];
} lane;

typedef struct warp {
    meeting latest;
    bool is_stopped; /* at a block's barrier, or at the end */
    char barrier_marks[2];
} warp;

struct running_lane running;

static emulated_kernel kernels[MOST_KERNELS];
static size_t kernel_count;

static _Alignas(16) uint64_t stacks[MOST_THREADS][STACK_WORDS];
static lane lanes[MOST_THREADS];
static warp warps[MOST_THREADS / WARP_LANES];
static coroutine scheduler;
static struct {
    const emulated_kernel *kernel;
    const void *job;
    void *shared;
    const char *fault;
    char start_mark, end_mark, barrier_marks[2];
} block;

void add_kernel(emulated_kernel kernel) {
    if (kernel_count == MOST_KERNELS)
        abort();
    kernels[kernel_count++] = kernel;
}

const emulated_kernel *find_kernel(const char *name) {
    for (size_t i = 0; i < kernel_count; i++)
        if (strcmp(kernels[i].name, name) == 0)
            return &kernels[i];
    return NULL;
}

/* ---- Coroutines. swapcontext() makes a system call, and would take twenty times as long. ---- */

enum { SAVED_REGISTERS = 6 };

void switch_stacks(uint64_t **from, uint64_t *to);
__asm__(".pushsection .text\n"
        "switch_stacks: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; pop %rax; jmp *%rax\n"
        ".popsection");

static void pass_turn(coroutine *from, const coroutine *to) {
    FOR_TSAN(__tsan_switch_to_fiber(to->fiber, __tsan_switch_to_fiber_no_sync));
    switch_stacks(&from->stack_pointer, to->stack_pointer);
}

/* ---- A lane ---- */

const meeting *meet(meeting_kind kind, int line, uint32_t value) {
    lane *own = &lanes[running.thread];
    warp *group = &warps[running.thread / WARP_LANES];
    own->kind = kind;
    own->line = line;
    own->value = value;
    /* Two marks take turns, so that a lane that is already at the next barrier orders nothing at this one. */
    FOR_TSAN(char *mark = kind == KERNEL_END ? &block.end_mark
                          : kind == WARP_EXCHANGE
                              ? NULL
                              : (kind == WARP_BARRIER ? group->barrier_marks : block.barrier_marks) +
                                    own->barriers[kind]++ % 2);
    FOR_TSAN(if (mark) __tsan_release(mark));
    pass_turn(&own->context, &scheduler);
    FOR_TSAN(if (mark) __tsan_acquire(mark));
    return &group->latest;
}

bool is_shared_memory(const void *address) {
    return (uintptr_t)address - (uintptr_t)block.shared < block.kernel->shared_size;
}

void lane_fault(const char *rule) {
    block.fault = rule;
    meet(KERNEL_END, 0, 0);
    abort();
}

static void run_lane(void) {
    FOR_TSAN(__tsan_acquire(&block.start_mark));
    block.kernel->run(block.job, block.shared);
    if (lanes[running.thread].copies_taken != lanes[running.thread].copies_started)
        block.fault = "a thread ends before its copies do";
    meet(KERNEL_END, 0, 0);
}

void start_copy(void *to, const void *from) {
    lane *own = &lanes[running.thread];
    if (own->copies_started - own->copies_taken == MOST_COPIES)
        lane_fault("a thread has too many copies under way");
    own->copies[own->copies_started++ % MOST_COPIES] = (pending_copy){to, from, own->groups};
}

void group_copies(void) {
    lanes[running.thread].groups++;
}

bool take_due_copy(bool but_last_group, pending_copy *copy) {
    lane *own = &lanes[running.thread];
    *copy = own->copies[own->copies_taken % MOST_COPIES];
    bool is_due = own->copies_taken < own->copies_started && copy->group + but_last_group < own->groups;
    own->copies_taken += is_due;
    return is_due;
}

/* ---- The scheduler ---- */

static uint32_t noise(void) {
    static uint64_t state;
    state = state * 0x5851F42D4C957F2DU + 1;
    return (uint32_t)(state >> 32);
}

typedef enum order { RISING, FALLING, SHUFFLED, ORDER_COUNT } order;

static void arrange(unsigned *numbers, unsigned count, order way) {
    for (unsigned i = 0; i < count; i++)
        numbers[i] = way == FALLING ? count - 1 - i : i;
    for (unsigned i = count; way == SHUFFLED && i > 1; i--) {
        unsigned other = noise() % i;
        unsigned moved = numbers[other];
        numbers[other] = numbers[i - 1];
        numbers[i - 1] = moved;
    }
}

static bool wait_alike(const lane *a, const lane *b) {
    return a->kind == b->kind && a->line == b->line;
}

static void run_warp_to_meeting(unsigned number, const unsigned turns[WARP_LANES]) {
    lane *first = &lanes[(size_t)number * WARP_LANES];
    for (unsigned i = 0; i < WARP_LANES && !block.fault; i++) {
        running.thread = number * WARP_LANES + turns[i];
        pass_turn(&scheduler, &first[turns[i]].context);
    }
    meeting *met = &warps[number].latest;
    met->ballot = met->sum = 0;
    for (unsigned i = 0; i < WARP_LANES && !block.fault; i++) {
        if (!wait_alike(&first[i], first))
            block.fault = "a warp's lanes wait in different places";
        met->sum += met->values[i] = first[i].value;
        met->ballot |= (uint32_t)(first[i].value != 0) << i;
    }
    warps[number].is_stopped = first->kind >= BLOCK_BARRIER;
}

/* A warp runs all the way before the next one starts, or else each takes one meeting at a time. */
static void run_block_to_barrier(unsigned warp_count) {
    unsigned warp_turns[COUNT_OF(warps)];
    unsigned lane_turns[WARP_LANES];
    bool runs_ahead = noise() % 4;
    arrange(warp_turns, warp_count, noise() % ORDER_COUNT);
    arrange(lane_turns, WARP_LANES, noise() % ORDER_COUNT);
    for (unsigned stopped = 0, turn = 0; stopped < warp_count && !block.fault; turn++) {
        unsigned number = warp_turns[runs_ahead ? stopped : turn % warp_count];
        if (warps[number].is_stopped)
            continue;
        run_warp_to_meeting(number, lane_turns);
        stopped += warps[number].is_stopped;
    }
    uint32_t sum = 0;
    for (size_t i = 0; i < warp_count; i++) {
        if (!block.fault && !wait_alike(&lanes[i * WARP_LANES], lanes))
            block.fault = "a block's warps wait in different places";
        sum += warps[i].latest.sum;
    }
    for (size_t i = 0; i < warp_count; i++) {
        warps[i].latest.block_sum = sum;
        warps[i].is_stopped = false;
    }
}

static void start_lane(size_t thread) {
    lane *own = &lanes[thread];
    uint64_t *top = stacks[thread] + STACK_WORDS;
    if (own->context.stack_pointer)
        ASAN_UNPOISON_MEMORY_REGION(own->context.stack_pointer,
                                    8 * (size_t)(top - own->context.stack_pointer));
    /* As if it had been called from nowhere. Stacks that all end alike would share a few sets of the
     * cache. */
    top -= thread % 64 * 8;
    top[-1] = 0;
    top[-2] = (uintptr_t)run_lane;
    own->context.stack_pointer = top - 2 - SAVED_REGISTERS;
    own->groups = own->copies_started = own->copies_taken = 0;
    own->barriers[WARP_BARRIER] = own->barriers[BLOCK_BARRIER] = 0;
    FOR_TSAN(own->context.fiber = own->context.fiber ? own->context.fiber : __tsan_create_fiber(0));
}

static void run_block(void) {
    const emulated_kernel *kernel = block.kernel;
    if (posix_memalign(&block.shared, sizeof(vec16), kernel->shared_size) != 0)
        abort();
    for (size_t at = 0; at + 4 <= kernel->shared_size; at += 4)
        store_le((uint8_t *)block.shared + at, noise(), 4);
    for (size_t thread = 0; thread < kernel->threads; thread++)
        start_lane(thread);
    FOR_TSAN(__tsan_release(&block.start_mark));
    do
        run_block_to_barrier(kernel->threads / WARP_LANES);
    while (!block.fault && lanes[0].kind != KERNEL_END);
    FOR_TSAN(__tsan_acquire(&block.end_mark));
    free(block.shared);
}

const char *run_kernel(const emulated_kernel *kernel, unsigned blocks, const void *job) {
    unsigned *turns = malloc(blocks * sizeof *turns);
    if (!turns)
        abort();
    arrange(turns, blocks, noise() % ORDER_COUNT);
    block.kernel = kernel;
    block.job = job;
    block.fault = NULL;
    running.blocks = blocks;
    FOR_TSAN(scheduler.fiber = __tsan_get_current_fiber());
    for (unsigned i = 0; i < blocks && !block.fault; i++) {
        running.block = turns[i];
        run_block();
    }
    free(turns);
    return block.fault;
}
