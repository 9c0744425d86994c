#include "convert/verdict.h"

#include <math.h>

/* The figures are those under "Perplexity" in docs/benchmarks.md. */
static const verdict verdicts[] = {
    {INFINITY, "none", "No loss: every value is as it was in the input."},
    {45, "negligible",
     "Negligible loss, as in a 16-bit type. That left the perplexity of a small language model as it was."},
    {24, "small",
     "Small loss. Errors of this size raised the perplexity of a small language model by 1% to 6%."},
    {16, "large",
     "Large loss. Errors of this size raised the perplexity of a small language model by 20% to 50%. Test "
     "this one before you rely on it."},
    {-INFINITY, "severe",
     "Severe loss, in the worst tensors at least. It is more than that of any scaled 4-bit format, and may "
     "ruin the model. Use a scaled format, or keep those tensors."},
};

const verdict *hansa_verdict_on(double overall, double worst) {
    /* One ruined tensor ruins a model, however small it is. In the measured casts the worst is within this.
     */
    enum { USUAL_SPREAD = 5 };
    double decibels = fmin(overall, worst + (double)USUAL_SPREAD);
    const verdict *found = verdicts;
    while (decibels < found->least_decibels)
        found++;
    return found;
}
