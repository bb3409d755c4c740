/* Finds the runs of equal keys in sorted rows, and hands each over whole. */
#ifndef HR_RESOLVE_RUNS_H
#define HR_RESOLVE_RUNS_H

#include "column/key.h"

/* Run i is the rows from starts[i] to starts[i + 1]. Only a batch with no rows has no run. */
typedef hr_status hr_runs_fn(void *user, hr_step *step, const hr_batch *rows,
                             const uint32_t *starts, size_t n_runs, hr_error *err);

/* The keys of some columns, batch after batch. Start from {0}. */
typedef struct hr_keyer {
    hr_key_column *columns;
    size_t n_columns;
    hr_keys keys;
} hr_keyer;

/* `names` outlives the keyer. */
hr_status hr_keyer_init(hr_keyer *keyer, const json_t *names, hr_error *err);
hr_status hr_keyer_run(hr_keyer *keyer, const hr_batch *batch, hr_error *err);
void hr_keyer_clear(hr_keyer *keyer);

HR_INLINE hr_bytes hr_keyer_at(const hr_keyer *keyer, size_t row)
{
    return keyer->n_columns ? hr_key_at(&keyer->keys, row) : hr_text_bytes("");
}

/* Set the first three, and zero the rest. */
typedef struct hr_runs {
    hr_keyer keyer;
    hr_runs_fn *visit;
    void *user;
    hr_batches open; /* the last run so far, which may go on */
    hr_buf open_key, starts;
} hr_runs;

hr_status hr_runs_add(hr_runs *runs, hr_step *step, const hr_batch *in, hr_error *err);
hr_status hr_runs_flush(hr_runs *runs, hr_step *step, hr_error *err);
void hr_runs_clear(hr_runs *runs);

#endif
