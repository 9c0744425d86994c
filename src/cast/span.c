/* Takes a span of elements along a route. */
#include "cast/route.h"
#include "copy/kernels.h"

/* Two of these and a little input fit the first-level cache. */
enum { BLOCK_SIZE = 4096 };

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
        route->steps[i].run(result, in, count * route->steps[i].parts, &work->settings);
        in = result;
    }
    return in;
}

static void run_blocks(const cast_route *route, blocks *work, uint8_t *out, const uint8_t *in, size_t count,
                       bool streams) {
    const cast_pair *pair = &route->settings.pair;
    bool needs_copy = streams && !route->last_can_stream;
    if (route->step_count == 1 && !needs_copy) {
        run_steps(route, work, out, in, count, streams);
        return;
    }
    plane_kernel *stream = needs_copy ? copy_kernels_for(hansa_isa_level())->stream : NULL;
    size_t block = BLOCK_SIZE / route->widest;
    for (size_t first = 0; first < count; first += block) {
        size_t length = min_u64(block, count - first);
        uint8_t *to = out + first * pair->to_bits / 8;
        const uint8_t *from = in + first * pair->from_bits / 8;
        const uint8_t *result = run_steps(route, work, needs_copy ? NULL : to, from, length, streams);
        if (needs_copy)
            stream(to, result,
                   &(copy_plane){.width = 1, .columns = (int64_t)(length * pair->to_bits / 8), .rows = 1});
    }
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
