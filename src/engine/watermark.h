/* Incremental reads: which rows are new, and where the next run starts. */
#ifndef HR_WATERMARK_H
#define HR_WATERMARK_H

#include "engine/run.h"
#include "plugin/filter.h"

#define HR_TIE_SIZE 16

/* The greatest value of the field among some rows, and the rows that have it. Start from {0}. */
typedef struct hr_peak {
    json_t *json; /* NULL while there are no rows */
    hr_filter *literal;
    hr_buf ties; /* a hash of each row's identity */
} hr_peak;

struct hr_watermark {
    hr_peak mark;      /* the last run's, with its ties sorted */
    json_t *bound;     /* the greatest value before the scan; JSON's null for none; or NULL */
    hr_filter *limit;  /* the same, as a literal */
    hr_filter *filter; /* the job's own, and not below the mark */
};

/* The rows of a batch that is being sifted. */
typedef struct hr_candidates {
    const hr_batch *tested;
    uint8_t *verdicts;
    void *user;
    hr_value (*whole_row)(void *user, int64_t row);
    hr_status (*refuse)(void *user, int64_t row, const char *reason, hr_error *err);
} hr_candidates;

/* What a task saw. */
typedef struct hr_increment {
    hr_peak peak;
    int64_t repeats;  /* rows that the last run read */
    int64_t deferred; /* rows past the bound */
} hr_increment;

/* watermark.c */
/* Turns down the rows that are not for this run, and adds the others to `seen`. */
hr_status hr_watermark_sift(const hr_run *run, hr_candidates *rows, hr_increment *seen,
                            hr_error *err);
hr_status hr_peak_add(hr_peak *total, const hr_peak *next, hr_error *err);
/* Sets or reads the members "watermark" and "ties" of an object; takes it over and returns it. */
json_t *hr_peak_write(json_t *object, const hr_peak *peak);
hr_status hr_peak_read(hr_peak *out, const json_t *object, hr_error *err);
void hr_peak_clear(hr_peak *peak);

/* state.c; for a job that is not incremental, these do nothing. */
/* For the leader, before it plans: reads the state file and asks the source for the bound. */
hr_status hr_watermark_load(hr_run *run, hr_error *err);
/* The member of an order that gives the same to another run. */
json_t *hr_watermark_to_json(const hr_run *run);
hr_status hr_watermark_adopt(hr_run *run, const json_t *json, hr_error *err);
/* Once the rows are safe. */
hr_status hr_watermark_save(const hr_run *run, const hr_peak *seen, hr_error *err);
void hr_watermark_free(hr_watermark *watermark);

#endif
