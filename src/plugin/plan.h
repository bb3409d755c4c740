/* The splits of a job. */
#ifndef HR_PLAN_H
#define HR_PLAN_H

#include <jansson.h>

#include "base/base.h"

/* Which sequential steps a split of a mirrored job flushes. */
typedef enum hr_flush { HR_FLUSH_NONE, HR_FLUSH_FOLDER, HR_FLUSH_ALL } hr_flush;

typedef struct hr_split {
    hr_buf data;
    int64_t bytes, rows;
    char *name, *stamp; /* of its file, or NULL */
    int64_t file_bytes;
    size_t file; /* in a mirrored job, the number of that file */
    hr_flush flush;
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
void hr_split_clear(hr_split *split);
void hr_plan_clear(hr_plan *plan);

#endif
