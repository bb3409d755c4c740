/* Deals a stream of rows into parts, shuffles each, skips its first rows, and cuts what is kept
 * into batches. Every choice follows from row numbers, never from where a block ends. */
#ifndef HR_DEAL_H
#define HR_DEAL_H

#include "column/batch.h"

#define HR_ALL_PARTS (-1)

typedef struct hr_dealing {
    int64_t parts;
    int64_t stripe; /* parts get this many rows in turn; 0 gives each one range of `total` rows */
    int64_t total;
    bool equal;   /* the rows of a last, short round go to no part; needs a `stripe` of 0 or 1 */
    int64_t keep; /* a part; or HR_ALL_PARTS, which also keeps the rows that went to none */

    int64_t shuffle_rows; /* 0 for no shuffle */
    uint64_t seed;
    int64_t first_part; /* parts shuffle as if they were counted from here */
    int64_t skip;       /* of each part, after the shuffle */

    int64_t batch_rows;
    bool drop_last;
    bool copy;        /* no run shares a buffer with the input */
    bool cuts_short;  /* a batch may end early where types meet that cannot be joined exactly */
    size_t run_bytes; /* the size to aim for in a run that is copied */
} hr_dealing;

/* Gives the next batch of the input, or NULL after the last. */
typedef hr_status hr_pull_fn(void *input, hr_batch **out, hr_error *err);

typedef struct hr_dealer hr_dealer;

/* NULL when memory is out. */
hr_dealer *hr_dealer_new(const hr_dealing *how, hr_pull_fn *pull, void *input);
/* Gives runs of whole batches; a short batch ends its run. */
hr_pull_fn hr_dealer_next;
void hr_dealer_free(hr_dealer *dealer);

/* The first row of a part's range; that of part `parts` is the end of the last. */
int64_t hr_range_start(const hr_dealing *how, int64_t part);

#endif
