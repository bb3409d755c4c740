/* The runs that do a job's earlier stages, and the branches of a union. */
#ifndef HR_FEEDER_H
#define HR_FEEDER_H

#include "engine/lead.h"

/* Makes the next of run->feeders. Takes over `job`, and accepts NULL as a lack of memory. */
hr_status hr_feeder_add(hr_run *run, json_t *job, hr_goal goal, hr_error *err);
/* Once the outputs of the run that it feeds are begun. */
hr_status hr_feeder_plan(hr_lead *feeder, hr_error *err);
/* Plans it, does it and adds all its rows to the pile. Its `type` is then final. */
hr_status hr_feeder_drain(hr_lead *feeder, hr_pile *rows, hr_error *err);
/* A source's `identify`. */
hr_status hr_feeders_identify(const hr_run *run, hr_buf *out, hr_error *err);

/* The run that reads the job's own source. */
static inline const hr_run *hr_first_stage(const hr_run *run)
{
    return run->spec.staged ? hr_first_stage(run->feeders->run) : run;
}

typedef hr_status hr_stage_fn(const hr_lead *stage, void *user, hr_error *err);
/* Visits each feeder that was drained, the earliest first, and then `lead`. */
hr_status hr_each_stage(const hr_lead *lead, hr_stage_fn *visit, void *user, hr_error *err);

#endif
