/* A job is stages joined by exchanges. A run does the last stage; the runs that feed it, which it
 * makes from the same JSON, do the earlier ones and the branches of a union. */
#ifndef HR_STAGE_H
#define HR_STAGE_H

#include "engine/spec.h"

/* stage.c; these give NULL when memory is out. */
/* The job's steps, with those that its options stand for. */
json_t *hr_steps_of(const json_t *job);
/* The job of the first `n_steps` of those, and then `more`, which it takes over. */
json_t *hr_earlier_job(const json_t *job, size_t n_steps, json_t *more);
/* The job of one branch of the union that is the job's source. */
json_t *hr_branch_job(const json_t *job, const json_t *branch);
/* Removes the options that concern only the reading of the first source. */
void hr_drop_source_options(json_t *options);

/* exchange_source.c */
/* The source that stands for a step of this type and all before it; NULL for any other step. */
const hr_plugin *hr_exchange_step(const char *type);

/* union_source.c */
extern const hr_source_ops hr_union_source;

#endif
