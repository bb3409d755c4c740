/* An expression's values as a column, whose type follows from those of the rows alone. */
#ifndef HR_COMPUTE_H
#define HR_COMPUTE_H

#include "plugin/filter.h"

/* Makes a batch of one column. `literal_type` may be NULL; it is the type of a lone literal. */
hr_status hr_compute(hr_batch **out, const hr_filter *node, const hr_type *literal_type,
                     const hr_batch *rows, hr_arena *arena, hr_error *err);

#endif
