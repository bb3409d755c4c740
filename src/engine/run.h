/* One execution of a job in one process: its plug-ins, its budget and its threads. */
#ifndef HR_RUN_H
#define HR_RUN_H

#include "engine/spec.h"
#include "plugin/context.h"
#include "plugin/plan.h"

/* What tasks on a cluster send to each other. */
typedef struct hr_parcels {
    hr_buf *items;
    size_t count;
} hr_parcels;

void hr_parcels_clear(hr_parcels *parcels);

/* What the job's owner can change while it runs. */
typedef struct hr_control {
    atomic_bool cancelled;
    hr_progress_fn *on_progress;
    void *user;
    const hr_runner_ops *runner; /* NULL for threads */
    void *runner_user;
    hr_parcels parcels; /* that the task in hand was given, or has left */
} hr_control;

typedef enum hr_goal {
    HR_GOAL_WRITE,
    HR_GOAL_COLLECT,
    HR_GOAL_BATCHES, /* rows in order, as their types widen */
    HR_GOAL_STREAM,  /* rows in order, all of one type */
    HR_GOAL_SCHEMA,
    HR_GOAL_COUNT,
    HR_GOAL_PIECES, /* each task's rows apart, for whoever asks for them */
} hr_goal;

typedef struct hr_output {
    const hr_sink_ops *ops;
    void *self;
    unsigned traits;
    bool created, begun, committed;
    char id[HR_NONCE_SIZE];
    hr_buf state;
} hr_output;

typedef struct hr_watermark hr_watermark;

typedef struct hr_heartbeat hr_heartbeat;

typedef struct hr_lead hr_lead;
typedef struct hr_metrics hr_metrics;
typedef struct hr_mirror hr_mirror;
typedef struct hr_relay hr_relay;

typedef struct hr_run {
    hr_context context;
    json_t *job;
    const hr_catalog *catalog;
    hr_spec spec;
    hr_goal goal;
    hr_control *control;
    double started;

    struct hr_run *parent; /* the run that this one feeds, or NULL */
    hr_lead *feeders;
    size_t n_feeders;
    const struct hr_run *feeding; /* the one of them that is at work, whose progress is shown */
    int64_t bytes_spilled;

    const hr_source_ops *source_ops;
    void *source;
    bool source_created;
    unsigned source_traits;
    hr_scan scan;
    bool documents;          /* documents stay whole */
    bool counts;             /* only the number of rows is wanted */
    hr_watermark *watermark; /* of an incremental read, once it is loaded or adopted */
    hr_plan plan;
    hr_heartbeat *heartbeat;

    void **transforms; /* the `self` of each step */
    size_t n_transforms;
    hr_mirror *mirror; /* of the last stage, if its sink mirrors; or NULL */
    hr_relay *relays;  /* then, during a round: one for each step */

    char id[HR_NONCE_SIZE];
    hr_output *outputs; /* the sinks, then the rejects file if `has_rejects` */
    size_t n_outputs, n_sinks;
    bool has_rejects;

    atomic_bool halted;   /* a thread has failed, so the others should stop */
    double cleanup_until; /* set while a failed job tidies up, which nothing else interrupts */
    _Atomic(pthread_t) caller;
    double next_report;
    hr_metrics *metrics; /* or NULL */
    bool shows_bar, bar_drawn;
    _Atomic double paced_until; /* when max_rows_per_second allows the rows read so far */
    int64_t pace_sharers;       /* how many processes share that rate */
    atomic_int_fast64_t rows, bytes, finished_splits;
} hr_run;

/* `catalog` and `control` outlive the run. */
hr_status hr_run_new(hr_run **out, const json_t *job, const hr_catalog *catalog,
                     hr_control *control, hr_goal goal, hr_error *err);
/* The same for a run that feeds `parent`. */
hr_status hr_run_within(hr_run **out, hr_run *parent, const json_t *job, hr_goal goal,
                        hr_error *err);
/* For a resume: tells the source of splits that an earlier run planned. */
hr_status hr_run_inherit(hr_run *run, const hr_plan *splits, hr_error *err);
/* Once no more will be read. */
void hr_run_close_source(hr_run *run);
void hr_run_free(hr_run *run);

static inline const hr_options *hr_run_options(const hr_run *run)
{
    return hr_options_of(run->spec.options);
}

static inline const hr_transform_ops *hr_step_ops(const hr_run *run, size_t step)
{
    return run->spec.steps[step].plugin.ops;
}

static inline unsigned hr_step_traits(const hr_run *run, size_t step)
{
    return run->spec.steps[step].traits;
}

/* Those that any of its steps has. */
unsigned hr_run_traits(const hr_run *run);

/* Whether only its rows tell its schema. */
static inline bool hr_run_is_opaque(const hr_run *run)
{
    return hr_run_traits(run) & HR_TRANSFORM_OPAQUE;
}

/* Whether every sink has all of `traits`. */
bool hr_sinks_are(const hr_run *run, unsigned traits);
/* Gives each output an id of its own, made from the run's: two may stage in one folder. */
void hr_name_outputs(hr_run *run);
bool hr_some_sink_is(const hr_run *run, unsigned traits);
hr_status hr_begin_outputs(hr_run *run, hr_error *err);
hr_write hr_output_write(const hr_run *run, const hr_output *output);

/* progress.c */
/* Waits until max_rows_per_second allows `rows` more. */
hr_status hr_pace(hr_run *run, int64_t rows, hr_error *err);
/* The context's `stopped`. On the caller's thread it also reports progress, when that is due. */
bool hr_run_stopped(hr_context *context);
void hr_progress_restart(hr_run *run);
void hr_progress_erase(hr_run *run);

/* heartbeat.c */
hr_status hr_heartbeat_start(hr_run *run, hr_error *err);
void hr_heartbeat_stop(hr_run *run);

/* threads.c */
/* Keeps the first error, unless that is only the echo of a halt. */
void hr_keep_first_cause(hr_error *kept, const hr_error *next);
hr_status hr_thread_start(pthread_t *thread, void *(*main)(void *), void *argument, hr_error *err);
hr_status hr_parallel_for(hr_context *context, size_t count, hr_item_fn *item, void *user,
                          hr_error *err);

#endif
