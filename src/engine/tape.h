/* Batches and the ends of their tables, recorded to be played back once. */
#ifndef HR_TAPE_H
#define HR_TAPE_H

#include "exchange/pile.h"

/* Start from {.pile.spill = ...}. */
typedef struct hr_tape {
    hr_pile pile;
    hr_batches order; /* a batch with no rows itself; NULL for the pile's next */
    size_t played, loaded;
} hr_tape;

/* Takes over `batch`, also on failure. */
hr_status hr_tape_record(hr_tape *tape, hr_batch *batch, hr_error *err);
/* NULL after the last. */
hr_status hr_tape_play(hr_tape *tape, hr_batch **out, hr_error *err);
void hr_tape_clear(hr_tape *tape);

#endif
