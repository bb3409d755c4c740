/* One run's new Parquet files, which the file connector writes where they will stay. */
#ifndef HR_FEATURE_SEGMENTS_H
#define HR_FEATURE_SEGMENTS_H

#include "connector/features/log.h"
#include "connector/files/pieces.h"

/* These borrow from the connected `log`. */
hr_target hr_segments_target(const hr_log *log, atomic_int *writers);
hr_stage hr_segments_stage(const hr_log *log, const hr_target *target, const char *run);

hr_status hr_segments_begin(const hr_stage *stage, hr_error *err);
/* Makes sure that each "file" of the list is there and, on a disk, that it will stay. */
hr_status hr_segments_secure(const hr_stage *stage, const json_t *list, hr_error *err);
/* Only for a run that has not tried to commit. */
void hr_segments_discard(const hr_stage *stage);

#endif
