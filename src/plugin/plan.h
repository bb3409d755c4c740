/* The splits of a job. */
#ifndef HR_PLAN_H
#define HR_PLAN_H

#include <jansson.h>

#include "base/base.h"

typedef struct hr_split {
    hr_buf data;
    int64_t bytes, rows;
} hr_split;

struct hr_plan {
    hr_split *splits;
    size_t n_splits;
    hr_type *declared; /* or NULL */
};

/* Adds a split that is written as JSON. Takes over `split`, and accepts NULL as a lack of memory.
 */
hr_status hr_plan_add_json(hr_plan *plan, json_t *split, int64_t bytes, int64_t rows,
                           hr_error *err);
/* The estimated size of all splits; -1 when that of any is unknown. */
int64_t hr_plan_bytes(const hr_plan *plan);
void hr_plan_clear(hr_plan *plan);

#endif
