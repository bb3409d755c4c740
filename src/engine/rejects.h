/* The rows that one task sets aside, each a line with its place, its reason and the row itself. */
#ifndef HR_REJECTS_H
#define HR_REJECTS_H

#include "column/builder.h"
#include "column/value.h"
#include "engine/task.h"

typedef struct hr_rejects {
    hr_run *run;
    void *writer; /* of the rejects file; with none, rows are only counted */
    bool writes;
    pthread_mutex_t lock;
    hr_builder *lines;
    int64_t count;
} hr_rejects;

/* "row 7 of split 2", for the row of one of the order's splits; with no order, "row 7". */
void hr_name_row(char *place, size_t size, int64_t row, const hr_order *order, size_t split);
/* Sets the row aside, or fails with its place and reason when the job rejects no rows. `misfit`
 * says that another schema would take it. Safe from any thread. */
hr_status hr_reject(hr_rejects *rejects, const char *place, const char *reason, bool misfit,
                    const hr_value *row, hr_error *err);
hr_status hr_rejects_flush(hr_rejects *rejects, hr_error *err);
/* Fails if `count` is past the job's max_rejects. */
hr_status hr_check_reject_count(const hr_run *run, int64_t count, hr_error *err);

#endif
