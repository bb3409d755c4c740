/* Reads a range of a job's rows, by number, without decoding the splits outside it. */
#ifndef HR_RANGES_H
#define HR_RANGES_H

#include "engine/run.h"

/* Whether the planned run's rows are its source's, one for one, and the source can count them. The
 * answer is the same on any number of threads. */
bool hr_ranges_possible(const hr_run *run);
/* Makes the `rows` of every split exact. */
hr_status hr_ranges_count(hr_run *run, int64_t *total, hr_error *err);
/* Takes the splits with no row in [first, end) out of a counted plan. Returns how many rows of the
 * rest come before `first`. */
int64_t hr_ranges_narrow(hr_plan *plan, int64_t first, int64_t end);

#endif
