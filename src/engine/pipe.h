/* A scanner and the job's steps after it, on one thread. */
#ifndef HR_PIPE_H
#define HR_PIPE_H

#include "engine/scanner.h"
#include "engine/tape.h"

typedef struct hr_link {
    hr_step step;
    const hr_transform_ops *ops;
    unsigned traits;
    void *state;
    bool opened;
    hr_batch *in; /* of the call that the step wants again */
    bool ended;   /* it is flushed, or a later step wants no more */

    /* A relayed step does all its work in one turn, from one tape to another. */
    bool relayed, had_turn;
    hr_tape before, after;
} hr_link;

typedef struct hr_pipe {
    hr_run *run;
    const hr_order *order;
    hr_tally tally; /* all but its output */
    hr_scanner *scanner;
    hr_batch *trial; /* the only input of a pipe with no scanner */
    hr_link *links;
    size_t n_links;
    hr_spill *spill;   /* of the tapes */
    bool shows_ends;   /* it also gives hr_table_end */
    const char *fault; /* after a failure: "read" or "transform" */
} hr_pipe;

/* `pipe` must not move, and must be closed also on failure. Its tally outlives it. */
hr_status hr_pipe_open(hr_pipe *pipe, hr_run *run, const hr_order *order, size_t first,
                       size_t count, hr_rejects *rejects, hr_error *err);
/* NULL after the last batch. */
hr_status hr_pipe_next(hr_pipe *pipe, hr_batch **out, hr_error *err);
void hr_pipe_close(hr_pipe *pipe);

/* What the steps make of a batch of this type with no rows; after an opaque one, no columns. */
hr_status hr_steps_try(hr_run *run, const hr_type *type, hr_batch **out, hr_error *err);
/* Whether a step that the order's rows pass has this trait. */
bool hr_order_has(const hr_run *run, const hr_order *order, unsigned trait);
/* Whether all rows must pass through one pipe. */
bool hr_is_sequential(const hr_run *run, const hr_order *order);

#endif
