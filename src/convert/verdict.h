/* What a cast's errors mean for a model's answers. */
#ifndef HANSA_CONVERT_VERDICT_H
#define HANSA_CONVERT_VERDICT_H

typedef struct verdict {
    double least_decibels;
    const char *loss, *text;
} verdict;

/* From the signal-to-noise ratios of all tensors together and of the worst, which are infinite if exact. */
const verdict *hansa_verdict_on(double overall, double worst);

#endif
