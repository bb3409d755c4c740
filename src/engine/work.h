/* One attempt at one task: its rows, its writers and its receipt. */
#ifndef HR_WORK_H
#define HR_WORK_H

#include "engine/task.h"
#include "exchange/pile.h"

typedef struct hr_work hr_work;

/* For a caller that takes the rows itself. `order` outlives the work, which must be closed also on
 * failure. */
hr_status hr_work_open(hr_work **out, hr_run *run, const hr_order *order, hr_error *err);
/* A batch with rows, or NULL after the last. */
hr_status hr_work_next(hr_work *work, hr_batch **out, hr_error *err);
hr_status hr_work_finish(hr_work *work, hr_buf *out, hr_error *err);
void hr_work_close(hr_work *work);

/* Does a whole task, from the top again if its read breaks off and nothing shows yet. Keeps the
 * rows in `rows`, unless that is NULL. */
hr_status hr_work_do(hr_run *run, const hr_order *order, hr_buf *receipt, hr_pile *rows,
                     hr_error *err);
/* Whether the task's rows go back to its leader. */
bool hr_work_gives_rows(const hr_run *run, const hr_order *order);

#endif
