/* A scanner and the job's steps after it, on one thread. */
#ifndef HR_PIPE_H
#define HR_PIPE_H

#include "engine/scanner.h"

typedef struct hr_link {
    hr_step step;
    void *state;
    hr_batch *in; /* of the call that the step wants again */
    bool ended;   /* it is flushed, or a later step wants no more */
} hr_link;

typedef struct hr_pipe {
    hr_run *run;
    hr_tally tally; /* all but its output */
    hr_scanner *scanner;
    hr_batch *trial; /* the only input of a pipe with no scanner */
    hr_link *links;
    size_t n_links;
} hr_pipe;

/* `pipe` must not move, and must be closed also on failure. Its tally outlives it. */
hr_status hr_pipe_open(hr_pipe *pipe, hr_run *run, const hr_order *order, size_t first,
                       size_t count, hr_rejects *rejects, hr_error *err);
/* NULL after the last batch. */
hr_status hr_pipe_next(hr_pipe *pipe, hr_batch **out, hr_error *err);
void hr_pipe_close(hr_pipe *pipe);

/* What the steps make of a batch of this type with no rows; after an opaque one, no columns. */
hr_status hr_steps_try(hr_run *run, const hr_type *type, hr_batch **out, hr_error *err);
/* Whether all rows must pass through one pipe. */
bool hr_is_sequential(const hr_run *run, int64_t limit);

#endif
