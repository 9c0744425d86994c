/* Takes a span of elements along a route. */
#include "cast/route.h"
#include "core/bytes.h"

#include <assert.h>

/* Two of these and a little input fit the first-level cache. */
enum { BLOCK_SIZE = 4096 };

/* Memory is read only during the first step, so a shorter block keeps it busier. */
enum { FETCHED_SIZE = 1024 };
typedef struct blocks {
    _Alignas(CACHE_LINE) uint8_t buffers[2][BLOCK_SIZE];
    step_settings settings;
} blocks;

/* With no `out`, the result stays in a buffer. Returns where it is. */
static const uint8_t *run_steps(const cast_route *route, blocks *work, uint8_t *out, const uint8_t *in,
                                size_t count, bool streams) {
    for (int i = 0; i < route->step_count; i++) {
        bool is_out = out && i == route->step_count - 1;
        uint8_t *result = is_out ? out : work->buffers[i % 2];
        work->settings.saturates = i == route->saturating_step;
        work->settings.streams = streams && is_out;
        work->settings.fetches = streams && i == 0;
        route->steps[i].run(result, in, count * route->steps[i].parts, &work->settings);
        in = result;
    }
    return in;
}

static void run_blocks(const cast_route *route, blocks *work, uint8_t *out, const uint8_t *in, size_t count,
                       bool streams) {
    const cast_pair *pair = &route->settings.pair;
    size_t block = route->step_count == 1 ? count : BLOCK_SIZE / route->widest;
    if (route->step_count > 1 && streams && pair->from_bits >= 32)
        block = min_u64(block, FETCHED_SIZE / (pair->from_bits / 8));
    for (size_t first = 0; first < count; first += block)
        run_steps(route, work, out + first * pair->to_bits / 8, in + first * pair->from_bits / 8,
                  min_u64(block, count - first), streams);
}

/* Zeros fill the steps' multiple, and their results are dropped. */
static void run_tail(const cast_route *route, blocks *work, uint8_t *out, const uint8_t *in, size_t count) {
    const cast_pair *pair = &route->settings.pair;
    memset(work->buffers[1], 0, STEP_MULTIPLE * pair->from_bits / 8);
    memcpy(work->buffers[1], in, divide_up(count * pair->from_bits, 8));
    memcpy(out, run_steps(route, work, NULL, work->buffers[1], STEP_MULTIPLE, false),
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
    work.settings = route->settings;
    size_t whole = count - count % STEP_MULTIPLE;
    uint64_t mode = route->kernels->enter_default_mode();
    if (whole)
        run_blocks(route, &work, out, inputs[0], whole, streams);
    if (whole < count)
        run_tail(route, &work, out + whole * pair->to_bits / 8, inputs[0] + whole * pair->from_bits / 8,
                 count - whole);
    route->kernels->restore_mode(mode);
}
