/* Brings a batch to another schema without changing a value. */
#ifndef HR_CONFORM_H
#define HR_CONFORM_H

#include "column/batch.h"

/* Fields are matched by name: one that the batch lacks is null, one that `type` lacks is left out.
 * Columns that need no change are shared. A value that does not fit exactly is an HR_DATA error. */
hr_status hr_conform(hr_batch **out, const hr_batch *batch, const hr_type *type, hr_error *err);

/* Replaces *batch, and leaves it as it is on failure. */
hr_status hr_conform_in_place(hr_batch **batch, const hr_type *type, hr_error *err);

/* Decides about a row that does not fit, whose reason is in `err`: HR_OK leaves it out. */
typedef hr_status hr_misfit_fn(void *user, int64_t row, hr_error *err);

/* The same, row by row if it must. With `nulled`, a value that does not fit becomes null instead,
 * and is counted there. */
hr_status hr_conform_rows(hr_batch **out, const hr_batch *batch, const hr_type *type,
                          hr_misfit_fn *on_misfit, void *user, int64_t *nulled, hr_error *err);

#endif
