/* What the files of the public API share. */
#ifndef HR_JOB_H
#define HR_JOB_H

#include "connector/memory/memory.h"
#include "engine/lead.h"

struct hr_job {
    hr_shared shared; /* readers and streams hold it too */
    json_t *json;
    hr_catalog catalog;
    hr_control control;
    hr_streams input; /* from hr_job_read_arrow */
    hr_buf summary;
    json_t *libraries; /* the names that the catalog knows their transforms by; or NULL */
    hr_lead planned;   /* from hr_job_plan */
};

/* Starts a run of the job. The lead must be cleared also on failure. */
hr_status hr_job_lead(hr_job *job, hr_lead *lead, hr_goal goal, hr_error *err);
/* Commits, and leaves the summary with the job. */
hr_status hr_job_conclude(hr_job *job, hr_lead *lead, hr_error *err);
/* Readies the lead's run, or the `stage` that feeds it, for a task that any process planned. */
hr_status hr_job_adopt(hr_job *job, hr_bytes task, hr_lead *lead, hr_run **stage, hr_order *order,
                       hr_error *err);
/* Does a task of an adopted run. `rows` may be NULL; else it gets the rows, in one schema. */
hr_status hr_job_do(hr_run *run, const hr_order *order, hr_buf *receipt,
                    struct ArrowArrayStream *rows, hr_error *err);
/* Sees a reader's plan before any row is read, and may take splits out of it. */
typedef hr_status hr_planned_fn(void *user, hr_lead *lead, hr_error *err);
/* As hr_job_open. `planned` may be NULL. */
hr_status hr_reader_open(hr_reader **out, hr_job *job, hr_planned_fn *planned, void *user,
                         hr_error *err);
/* A stream of `type` over the batches, which it takes over, also on failure. */
hr_status hr_stream_of_batches(struct ArrowArrayStream *out, const hr_type *type,
                               hr_batches *batches, hr_error *err);

#endif
