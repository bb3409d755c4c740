/* Finds the rows of a block that the scan keeps, from the filter's columns alone. */
#ifndef HR_SIEVE_H
#define HR_SIEVE_H

#include "engine/task.h"

/* Reports a row of the block that cannot be tested; HR_OK leaves it out. */
typedef hr_status hr_refuse_fn(void *user, const hr_fault *fault, hr_error *err);

/* Set the first fields and zero the rest. */
typedef struct hr_sieve {
    const hr_run *run;
    hr_tally *tally;
    hr_refuse_fn *refuse;
    void *user;

    const hr_block *block;
    size_t end;      /* as in hr_documents */
    int64_t rows;    /* of the block so far, kept or not */
    hr_buf places;   /* uint32_t: where each row tested starts, or its row of the batch */
    hr_buf numbers;  /* uint32_t: its number in the block */
    hr_buf verdicts; /* once these are applied, both lists have only the rows kept */
    size_t n_kept, n_taken;
    hr_decoder *decoder;
    const hr_fault *faults; /* still to be reported */
    size_t n_faults;
    int64_t faults_from; /* the number from which they count */
} hr_sieve;

void hr_sieve_start(hr_sieve *sieve, const hr_block *block);
void hr_sieve_clear(hr_sieve *sieve);

/* Moves through `documents`, and picks the next that are kept, which may be none. Those that the
 * caller has used are then added to `n_taken`. Faults are reported in their turn. */
hr_status hr_sieve_pick(hr_sieve *sieve, hr_documents *documents, hr_documents *picked,
                        hr_error *err);
/* Whether documents that were tested are still to be picked or reported. */
static inline bool hr_sieve_holds_more(const hr_sieve *sieve)
{
    return sieve->n_taken < sieve->n_kept || sieve->n_faults;
}

/* The rows of the block's batch that are kept, with at least `columns`. */
hr_status hr_sieve_batch(hr_sieve *sieve, hr_names columns, hr_batch **out, hr_error *err);

/* The number in its block of a row that was kept. */
static inline int64_t hr_sieve_number(const hr_sieve *sieve, size_t kept)
{
    return ((const uint32_t *)sieve->numbers.data)[kept];
}

#endif
