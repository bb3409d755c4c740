/* Reads an order's splits on many threads, and hands their batches over in split order. */
#ifndef HR_MERGE_H
#define HR_MERGE_H

#include "engine/pipe.h"

typedef struct hr_merge hr_merge;

/* Adds each split's tally to `tally` as its last batch is taken. */
hr_status hr_merge_open(hr_merge **out, hr_run *run, const hr_order *order, hr_rejects *rejects,
                        hr_tally *tally, hr_error *err);
/* NULL after the last batch. */
hr_status hr_merge_next(hr_merge *merge, hr_batch **out, hr_error *err);
void hr_merge_close(hr_merge *merge);

#endif
