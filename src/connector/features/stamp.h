/* Fills the system columns of rows that are about to be written. */
#ifndef HR_STAMP_H
#define HR_STAMP_H

#include "codec/conform.h"

typedef struct hr_stamp {
    const json_t *plan;             /* outlives the stamper, as does the text below */
    const char *materialization_id; /* or NULL */
    int64_t now;                    /* microseconds since 1970 */
    bool deletes;                   /* the rows become soft deletes, which need only their ids */
} hr_stamp;

/* Used by one thread at a time. */
typedef struct hr_stamper hr_stamper;

hr_status hr_stamper_new(hr_stamper **out, const hr_stamp *stamp, hr_error *err);
/* A row with a null id or no provenance is an HR_DATA error, unless `on_misfit`, which may be NULL,
 * has it left out. */
hr_status hr_stamper_apply(hr_stamper *stamper, hr_batch **out, const hr_batch *in,
                           hr_misfit_fn *on_misfit, void *user, hr_error *err);
void hr_stamper_free(hr_stamper *stamper);

extern const hr_transform_ops hr_stamp_transform;

#endif
