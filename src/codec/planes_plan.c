/* Deciding from a sample how each plane of a chunk is coded. */
#include "codec/planes_encoder.h"

#include "codec/sample.h"
#include "codec/scale_kernels.h"
#include "core/error.h"

/* Below the commonest exponents each is half as common as the next, which says more about the rare ones than
 * a sample's few do. */
static void smooth_small_exponents(plane_histogram *histogram) {
    enum { RARE = 128 };
    for (size_t context = 0; context < 2; context++) {
        uint32_t *counts = histogram->counts[context];
        size_t exponent = 0;
        while (exponent < 255 && counts[exponent] < RARE)
            exponent++;
        uint32_t expected = counts[exponent];
        while (exponent-- > 0 && (expected /= 2)) {
            uint32_t smoothed = (counts[exponent] + 3 * expected + 2) / 4;
            histogram->total += smoothed - counts[exponent];
            counts[exponent] = smoothed;
        }
    }
}

static void plan_plane(planes_encoder *encoder, size_t plane, size_t sampled, bool counting) {
    plane_job *job = &encoder->jobs[plane];
    const uint8_t *sample = encoder->sample_planes[plane];
    job->repeats = counting && hansa_sample_repeats(sample, sampled,
                                                    (repeat_probe){1, 8, 8, encoder->count / sampled, 8});
    job->is_raw = !job->repeats && hansa_sample_is_noise(sample, sampled);
    if (job->is_raw)
        return;
    /* Counting one value over and over is slow, and tells nothing more. */
    if (memcmp(sample, sample + 1, sampled - 1) == 0)
        sampled = 1;
    plane_histogram histogram;
    hansa_sample_count(sample, plane ? encoder->sample_planes[plane - 1] : NULL, sampled, &histogram);
    if (encoder->scales.stored_size)
        smooth_small_exponents(&histogram);
    hansa_cascade_plan(&histogram, encoder->count, &job->plan);
    /* A raw plane decodes for free, so coding must save more than a sample's noise could promise. */
    job->is_raw = !job->repeats && job->plan.expected_size >= encoder->count - encoder->count / 64;
}

static void split_sample(planes_encoder *encoder, const uint8_t *sample, size_t count) {
    encoder->space->kernels->split(sample, count, encoder->layout, NULL, NULL, encoder->sample_planes);
}

/* If the chunk gets scales, the sample's planes become those of the scaled elements. */
static hansa_status try_scales(planes_encoder *encoder, const uint8_t *data, row_grid grid,
                               const uint32_t places[SAMPLE_RUNS], size_t *sampled) {
    enum { SAMPLED = SAMPLE_RUNS * SAMPLED_RUN, BITS_FOR_A_ZERO = 4 };
    const offset_loops *loops = offset_loops_for(hansa_isa_level());
    /* Offsets spread zeros over several exponents. */
    size_t loss =
        loops->count_zeros(encoder->sample_room, *sampled) * encoder->count / *sampled * BITS_FOR_A_ZERO / 8;
    TRY(hansa_scales_fit(encoder->space, data, encoder->count, grid, loss, &encoder->scales));
    if (encoder->scales.stored_size) {
        *sampled = SAMPLED;
        loops->scaled_runs(data, &encoder->scales.walk, places, SAMPLE_RUNS, encoder->sample_room);
        split_sample(encoder, encoder->sample_room, SAMPLED);
    }
    return HANSA_OK;
}

hansa_status hansa_planes_plan(planes_encoder *encoder, const uint8_t *data, size_t size, plane_hints hints,
                               bool *repeats) {
    size_t width = encoder->layout.width;
    size_t sample_size = sample_size_for(size, width);
    uint32_t places[SAMPLE_RUNS];
    const uint8_t *sample = hansa_sample_take(data, size, sample_size, encoder->sample_room, places);
    size_t sampled = sample_size / width;
    split_sample(encoder, sample, sampled);
    /* zstd codes single bytes about as well as we do, so any matches put it ahead. It mixes the bytes of
     * wider elements, and needs a tenth of them matched to make up for that. */
    repeat_probe probe = {width, 8, width == 1 ? 8 : 32, size / sample_size, width == 1 ? 64 : 10};
    if (repeats)
        *repeats = hansa_sample_repeats(sample, sample_size, probe);
    for (size_t plane = 0; plane < width; plane++) {
        /* Offsets would blur whatever order there is in the mantissas. */
        if (plane == 1 && hints.may_scale && encoder->count >= FEWEST_SCALED && encoder->jobs[0].is_raw)
            TRY(try_scales(encoder, data, hints.grid, places, &sampled));
        plan_plane(encoder, plane, sampled, hints.counting && width > 1);
    }
    return HANSA_OK;
}
