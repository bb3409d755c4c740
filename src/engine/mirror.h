/* A job whose sink mirrors its input: each file is committed as soon as its tasks are done, one
 * that fails leaves the others alone, and the journal outlives the job as its checkpoint. */
#ifndef HR_MIRROR_H
#define HR_MIRROR_H

#include "engine/identity.h"
#include "engine/lead.h"

typedef struct hr_input_file {
    char *name, *stamp;
    int64_t bytes;
    size_t first, end; /* its splits, the same in every stage; the last may only flush */
    atomic_size_t waiting;

    hr_tally surveyed; /* its own types, if it is of documents */

    char digest[HR_HASH_SIZE]; /* of all that decides its output */
    bool done;                 /* by an earlier run */
    json_t *failure;           /* {"file", "in", "cause"}; or NULL */
    bool saves;
    json_t *states; /* of the relayed steps after it, by step; or NULL */
} hr_input_file;

struct hr_mirror {
    hr_input_file *files;
    size_t n_files;
    const char **names;
    pthread_mutex_t lock;
    json_t *counters;
    const char *location;

    hr_journal *journal;
    json_t *earlier; /* the records of earlier runs, by file */
    bool resumes;
    double started, next_save;
};

/* mirror.c */
hr_status hr_mirror_new(hr_run *run, hr_error *err);
void hr_mirror_free(hr_mirror *mirror);
/* For the first stage, once it is planned: finds the files, and adds the splits that flush. */
hr_status hr_mirror_take_plan(hr_run *run, hr_error *err);
/* These take any run, mirrored or not. */
const char *hr_mirror_location(const hr_run *run);
bool hr_mirror_has_failed(const hr_run *run, size_t task);
bool hr_mirror_skips(const hr_lead *lead, size_t task);
/* After a task has ended or was skipped. Commits its file, if it was the last. */
hr_status hr_mirror_settle(hr_lead *lead, size_t task, hr_error *err);
/* Whether each file's rows are read as the types in its `surveyed`, and not as the job's. */
bool hr_mirror_types_by_file(const hr_lead *lead);
/* After a round of a survey: adds up each file's types. */
hr_status hr_mirror_add_up(const hr_lead *lead, hr_error *err);
const hr_tally *hr_mirror_surveyed(const hr_run *run, size_t task);
/* Adds the files' counters, and "failed_files". */
void hr_mirror_summarize(hr_mirror *mirror, json_t **summary);
/* Fails if any file has, and names it. */
hr_status hr_mirror_check(const hr_run *run, hr_error *err);

/* checkpoint.c */
/* Before planning: takes over the journals of earlier runs on the target. */
hr_status hr_checkpoint_open(hr_run *run, hr_error *err);
/* A scan's `did_file`. */
bool hr_checkpoint_has(const hr_scan *scan, const char *name, const char *stamp);
/* Before the last pass: finds the files whose output is already what it would be. */
hr_status hr_checkpoint_apply(hr_lead *lead, hr_error *err);
/* What the sink returned for the file when it was last committed. */
hr_status hr_checkpoint_outputs(hr_buf *out, const hr_mirror *mirror, const hr_input_file *file,
                                hr_error *err);
hr_status hr_checkpoint_record(hr_mirror *mirror, hr_input_file *file, hr_bytes outputs,
                               hr_error *err);
/* At the end of a task's turn at a relayed step. */
hr_status hr_mirror_save_state(hr_run *run, size_t step, size_t task, hr_error *err);

#endif
