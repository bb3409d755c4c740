/* Finds the groups of rows in which a filter can keep none, from what is known without reading. */
#ifndef HR_PRUNE_H
#define HR_PRUNE_H

#include "plugin/filter.h"

/* What a condition may be for some row of a group. It may always be unknown. */
enum { HR_MAY_HOLD = 1, HR_MAY_FAIL = 2, HR_MAY_BE_EITHER = 3 };

/* Judges a condition on values for each group. `out` comes filled with HR_MAY_BE_EITHER. */
typedef hr_status hr_judge_fn(void *user, const hr_filter *condition, uint8_t *out, hr_error *err);

/* Sets `out` to the HR_MAY_* of the whole filter, for each of `n_groups`. */
hr_status hr_prune(const hr_filter *filter, size_t n_groups, hr_judge_fn *judge, void *user,
                   uint8_t *out, hr_error *err);

/* What is known of one column. */
typedef struct hr_bounds {
    const hr_batch *values; /* for each group, a lower bound and then an upper; null if unknown */
    const uint8_t *holds;   /* for each group, its HR_HOLDS_* */
} hr_bounds;

/* The column that bounds could tell of the condition, or NULL. */
const hr_filter *hr_bounded_column(const hr_filter *condition);
hr_status hr_judge_by_bounds(const hr_filter *condition, hr_bounds bounds, uint8_t *out,
                             hr_error *err);

#endif
