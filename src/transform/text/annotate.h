/* Adds columns of measures that each come from one row's text. */
#ifndef HR_TEXT_ANNOTATE_H
#define HR_TEXT_ANNOTATE_H

#include "transform/text/column.h"

#define HR_MAX_MEASURES 16

typedef struct hr_measure {
    const char *name;
    const char *format; /* "l", "g" or "b" */
} hr_measure;

/* Sets one value for each measure. False when memory is out. */
typedef bool hr_measure_fn(void *state, hr_bytes text, double *values);

typedef struct hr_annotator {
    const char *column, *option; /* the text's column, and the option that names it */
    const char *counter;         /* of rows */
    const hr_measure *measures;
    size_t n_measures;
    hr_measure_fn *measure;
} hr_annotator;

/* Emits `in` with the measures last, in place of any columns of their names. Those of a null text
 * are null. */
hr_status hr_annotate(const hr_annotator *annotator, void *state, hr_step *step, const hr_batch *in,
                      hr_error *err);

static inline double hr_ratio(size_t part, size_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

#endif
