/* What passes between whoever leads a job and whoever does its work: an order for each task, and a
 * receipt in return. Both always travel as bytes, to a thread as to another machine. */
#ifndef HR_TASK_H
#define HR_TASK_H

#include "engine/verdict.h"
#include "engine/watermark.h"

typedef enum hr_purpose {
    HR_PURPOSE_ROWS,
    HR_PURPOSE_SURVEY,     /* only learn the types */
    HR_PURPOSE_TYPES_ONLY, /* the same, from what a typed source declares */
    HR_PURPOSE_SKETCH,     /* the first pass of a step of two */
    HR_PURPOSE_JUDGE,      /* of the sketches in some parcels; it has no splits */
} hr_purpose;

typedef struct hr_order {
    int64_t index;
    hr_plan splits;
    bool alone;          /* it has all splits, as the rows must pass one place in order */
    int64_t first_split; /* its number in the plan; -1 if the plan has no other */
    hr_purpose purpose;
    int64_t limit;
    hr_type *seed;        /* the type to start from, or NULL */
    hr_type *tested;      /* the same for the cells that the filter reads */
    bool pinned;          /* a row that needs a wider type than `seed` is an error */
    int64_t n_tasks;      /* the splits of the whole plan */
    hr_verdicts verdicts; /* of the first passes so far */
    size_t step;          /* that is sketched or judged */
    size_t parcels;       /* how many the sketches are left as; 0 if they are sent back */
    json_t *left_out;     /* for a judge: the tasks whose files have failed; or NULL */
    json_t *note;         /* the string that the step's `prepare` wrote; or NULL */
} hr_order;

/* The type of all rows so far. */
typedef struct hr_tracker {
    hr_type *type;
    hr_type *last; /* what was taken in last, which most batches share */
    bool has_rows;
    bool stale; /* some were already held as a type from which `type` cannot be reached exactly */
} hr_tracker;

typedef struct hr_tally {
    hr_tracker scanned, output; /* before and after the steps */
    int64_t rows_read, bytes_read, rows_out, rows_rejected, values_nulled;
    hr_tracker tested; /* the columns that the scan's filter reads, in all rows that it saw */
    int64_t rows_tested, rows_sketched;
    hr_increment increment;
    bool cut_short;   /* a limit ended the read */
    json_t *counters; /* of the steps, until they join the receipt's; or NULL */
} hr_tally;

typedef struct hr_receipt {
    int64_t index;
    hr_tally tally;
    json_t *counters;
    hr_buf *outputs; /* what each output's writer returned */
    size_t n_outputs;
    json_t *failure; /* of a task of a mirrored job: {"in", "cause"}; or NULL */
} hr_receipt;

/* Whether such a failure need not concern other files than the task's own. */
static inline bool hr_is_own_fault(hr_status status)
{
    return status != HR_OK && status != HR_CANCELLED && status != HR_NOMEM &&
           status != HR_UNAVAILABLE && status != HR_ABORTED;
}

/* An order also carries what the leader's run has learnt: its id, the source's traits and the
 * sinks' states. Reading gives those to `adopter`, a run in another process, unless it is NULL. */
hr_status hr_order_write(hr_buf *out, const hr_order *order, const hr_run *run, hr_error *err);
hr_status hr_order_read(hr_order *out, hr_bytes bytes, hr_run *adopter, hr_error *err);
/* What the order's job was planned for. Refuses one from another version. */
hr_status hr_order_goal(hr_goal *out, hr_bytes bytes, hr_error *err);
/* The run that the order is for: `last` itself, or one that feeds it. */
hr_status hr_order_stage(hr_run **out, hr_run *last, hr_bytes bytes, hr_error *err);
void hr_order_clear(hr_order *order);

hr_status hr_receipt_write(hr_buf *out, const hr_receipt *receipt, hr_error *err);
hr_status hr_receipt_read(hr_receipt *out, hr_bytes bytes, hr_error *err);
void hr_receipt_clear(hr_receipt *receipt);

/* tally.c */
/* Takes in rows that are held as `type`, which may be NULL. */
hr_status hr_track(hr_tracker *tracker, const hr_type *type, bool has_rows, hr_error *err);
/* Adds the tally of the rows that come next. */
hr_status hr_tally_add(hr_tally *total, const hr_tally *next, hr_error *err);
void hr_tally_clear(hr_tally *tally);

#endif
