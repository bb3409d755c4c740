/* What the first pass of a two-pass step found, for the tasks of later passes. */
#ifndef HR_VERDICT_H
#define HR_VERDICT_H

#include "base/json.h"

/* In a first pass a row has no number yet, only a place: its split above these bits. */
#define HR_ROW_BITS 40

/* Rows are numbered as they reach the step, through all splits. */
typedef struct hr_verdict {
    size_t step;
    size_t first_split, n_splits;
    int64_t *starts; /* of each split, and then the end of the last */
    hr_buf marks;    /* a bit for each row, from the byte that holds the first; empty for none */
} hr_verdict;

typedef struct hr_verdicts {
    hr_verdict *items;
    size_t count;
} hr_verdicts;

/* NULL if the step has none. */
const hr_verdict *hr_verdict_of(const hr_verdicts *verdicts, size_t step);
/* The part of each that concerns these splits. NULL when memory is out. */
json_t *hr_verdicts_to_json(const hr_verdicts *verdicts, size_t first_split, size_t n_splits);
hr_status hr_verdicts_read(hr_verdicts *out, const json_t *json, hr_error *err);
void hr_verdicts_clear(hr_verdicts *verdicts);

#endif
