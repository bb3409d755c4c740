/* What a chain of transforms adds to a job: its steps, and the account of it in metadata.json. */
#ifndef HR_CHAIN_H
#define HR_CHAIN_H

#include <time.h>

#include "api/job.h"

/* steps.c */
/* The job's transform of this name, or NULL. */
const hr_transform_ops *hr_transform_named(const hr_job *job, const char *name);
bool hr_names_library(const char *spec);
/* Registers the table that "path/to/lib.so[:name]" names, under that text. The library stays. */
hr_status hr_transform_from_library(hr_job *job, const char *spec, hr_error *err);
/* Loads the libraries that steps name, and puts each step's `then` after it, unless it is there. */
hr_status hr_job_complete_steps(hr_job *job, hr_error *err);

/* metadata.c */
typedef struct hr_account {
    const char *name; /* of the chain */
    const char *pipeline, *job_id;
    const char *input, *output; /* with any secrets */
    const json_t *code;         /* or NULL */
    json_t *params;
    json_t *stats;
    bool on_ray;
    time_t started;
    double seconds;
    const hr_error *failure; /* or NULL */
} hr_account;

/* Data Prep Kit's "job_output_stats", from a job's summary. NULL when memory is out. */
json_t *hr_output_stats(const json_t *summary);
/* Replaces the file in one step. `access` has the options of a files sink that reach a store. */
hr_status hr_metadata_write(const hr_account *account, const char *location, const json_t *access,
                            hr_error *err);

#endif
