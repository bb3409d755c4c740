/* Sources that stand for jobs. */
#ifndef HR_EXPAND_H
#define HR_EXPAND_H

#include "engine/run.h"

/* The job with each such source replaced, in the branches of unions too. Checks nothing else. */
hr_status hr_expand(json_t **out, json_t *job, const hr_catalog *catalog, hr_control *control,
                    hr_error *err);
/* Whether the source is such a one, or a union. */
bool hr_source_has_jobs(const json_t *source, const hr_catalog *catalog);

#endif
