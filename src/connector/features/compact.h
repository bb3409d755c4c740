/* A store's upkeep. Both take a prepared log, and are safe beside any other work on the store. */
#ifndef HR_FEATURE_COMPACT_H
#define HR_FEATURE_COMPACT_H

#include "connector/features/log.h"

/* Joins small neighbouring segments, of log->feature or else of all, and counts the old and new. */
hr_status hr_merge_segments(const hr_log *log, int64_t *merged, int64_t *written, hr_error *err);
/* Removes the files that no commit has needed for this many seconds. */
hr_status hr_sweep_segments(const hr_log *log, double retention, int64_t *removed, hr_error *err);

#endif
