/* Brings a batch to another schema without changing a value. */
#ifndef HR_CONFORM_H
#define HR_CONFORM_H

#include "column/batch.h"

/* Fields are matched by name: one that the batch lacks is null, one that `type` lacks is left out.
 * Columns that need no change are shared. A value that does not fit exactly is an HR_DATA error. */
hr_status hr_conform(hr_batch **out, const hr_batch *batch, const hr_type *type, hr_error *err);

#endif
