/* Takes a span of elements along a route. */
#include "cast/route.h"
#include "core/bytes.h"
#include "simd/memory_habits.h"

#include <assert.h>

/* Two of these and a little input fit the first-level cache. */
enum { BLOCK_SIZE = 4096 };

/* Memory is read only during the first step, so a shorter block keeps it busier. */
enum { FETCHED_SIZE = 2048 };

typedef struct blocks {
    _Alignas(CACHE_LINE) uint8_t buffers[2][BLOCK_SIZE];
    step_settings settings[MOST_STEPS];
} blocks;

/* Only the first step reads memory, and only the last writes it. */
static void set_modes(const cast_route *route, blocks *work, step_mode ends) {
    for (int i = 0; i < route->step_count; i++) {
        bool is_last = i == route->step_count - 1;
        work->settings[i].mode = (step_mode){.saturates = i == route->saturating_step,
                                             .streams = ends.streams && is_last,
                                             .fetches = ends.fetches && i == 0,
                                             .fetches_straight = ends.fetches_straight,
                                             .fetches_output = ends.fetches_output && is_last};
    }
}

/* With no `out`, the result stays in a buffer. Returns where it is. */
static const uint8_t *run_steps(const cast_route *route, blocks *work, uint8_t *out, const uint8_t *in,
                                size_t count) {
    for (int i = 0; i < route->step_count; i++) {
        uint8_t *result = out && i == route->step_count - 1 ? out : work->buffers[i % 2];
        route->steps[i].run(result, in, count * route->steps[i].parts, &work->settings[i]);
        in = result;
    }
    return in;
}

static void run_blocks(const cast_route *route, blocks *work, uint8_t *out, const uint8_t *in, size_t count,
                       bool may_stream) {
    const cast_pair *pair = &route->settings.pair;
    bool is_long = may_stream || route->has_long_input;
    bool streams = may_stream && !route->avoids_streams;
    set_modes(route, work,
              (step_mode){.streams = streams,
                          .fetches = is_long,
                          .fetches_straight = reads_best_straight(),
                          .fetches_output = is_long && !streams});
    size_t block = route->step_count == 1 ? count : BLOCK_SIZE / route->widest;
    if (route->step_count > 1 && is_long && pair->from_bits >= 32)
        block = min_u64(block, FETCHED_SIZE / (pair->from_bits / 8));
    for (size_t first = 0; first < count; first += block)
        run_steps(route, work, out + first * pair->to_bits / 8, in + first * pair->from_bits / 8,
                  min_u64(block, count - first));
}

/* Zeros fill the steps' multiple, and their results are dropped. */
static void run_tail(const cast_route *route, blocks *work, uint8_t *out, const uint8_t *in, size_t count) {
    const cast_pair *pair = &route->settings.pair;
    set_modes(route, work, (step_mode){0});
    memset(work->buffers[1], 0, STEP_MULTIPLE * pair->from_bits / 8);
    memcpy(work->buffers[1], in, divide_up(count * pair->from_bits, 8));
    memcpy(out, run_steps(route, work, NULL, work->buffers[1], STEP_MULTIPLE),
           divide_up(count * pair->to_bits, 8));
}

void hansa_cast_span(const void *job, uint8_t *out, const uint8_t *const *inputs, size_t count,
                     bool streams) {
    assert(!streams || (uintptr_t)out % CACHE_LINE == 0);
    const cast_route *route = job;
    const cast_pair *pair = &route->settings.pair;
    if (!route->step_count) {
        hansa_cast_reference(pair, out, inputs[0], count);
        return;
    }
    blocks work;
    for (int i = 0; i < route->step_count; i++)
        work.settings[i] = route->settings;
    size_t whole = count - count % STEP_MULTIPLE;
    uint64_t mode = route->kernels->enter_default_mode();
    if (whole)
        run_blocks(route, &work, out, inputs[0], whole, streams);
    if (whole < count)
        run_tail(route, &work, out + whole * pair->to_bits / 8, inputs[0] + whole * pair->from_bits / 8,
                 count - whole);
    route->kernels->restore_mode(mode);
}
