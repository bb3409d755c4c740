/* The lattice for columns that are read from cells of text:
 *
 *     null < marks < bool | int64 < double | date < timestamp, and above them all, text.
 *
 * A typed column no longer knows how its cells were spelled, so it becomes text only by being read
 * again. Until a cell decides between the two readings, a column holds the first. */
#ifndef HR_CELLS_H
#define HR_CELLS_H

#include "column/type.h"

/* For hr_type_join: neither is null, and at least one has HR_FACT_CELLS. */
hr_type *hr_cells_join(const hr_type *a, const hr_type *b);
/* For hr_type_loses: both have HR_FACT_CELLS. */
bool hr_cells_lose(const hr_type *from, const hr_type *to);
/* The field of `b`, not `taken` and not in `a`, that is field `index` of `a` in another letter
 * case, if both are of cells; or -1. */
ptrdiff_t hr_cells_find_alias(const hr_type *a, size_t index, const hr_type *b, const bool *taken);

static inline bool hr_cells_undecided(const hr_type *type)
{
    unsigned readings = HR_FACT_TWO_READINGS | HR_FACT_FIRST_READING | HR_FACT_SECOND_READING;
    return type->kind != HR_KIND_STRING && (type->facts & readings) == HR_FACT_TWO_READINGS;
}

/* What two readings a column of this type can have, and the option that chooses. */
const char *hr_cells_doubt(const hr_type *type);
/* Fails if a column of `schema`, which may be NULL, is undecided. */
hr_status hr_cells_check(const hr_type *schema, hr_error *err);

#endif
