/* The kind of value in each id column: {COLUMN: "integer"}. A version's first commit fixes it, as
 * the id 1 and the id "1" would pass for two samples. */
#ifndef HR_FEATURE_ID_KINDS_H
#define HR_FEATURE_ID_KINDS_H

#include "column/type.h"

/* Those of rows of this type. NULL when memory is out. */
json_t *hr_id_kinds_of(const json_t *plan, const hr_type *rows);
/* Those that new rows must have to meet the stored ones, and their parents':
 * {COLUMN: {"kind", "feature"}}. NULL when memory is out. */
json_t *hr_id_kinds_required(const json_t *plan, const json_t *state);
hr_status hr_id_kinds_check(const json_t *plan, const json_t *required, const hr_type *rows,
                            hr_error *err);

#endif
