/* Puts a batch together from columns, without copying a value. */
#ifndef HR_ASSEMBLE_H
#define HR_ASSEMBLE_H

#include "column/builder.h"

/* Start from {0}. */
typedef struct hr_assembly {
    struct hr_assembled *columns;
    size_t count;
    bool failed; /* memory ran out */
} hr_assembly;

/* Adds a column of `batch`, under `name` unless that is NULL. The name is only lent. */
void hr_assembly_add(hr_assembly *assembly, const hr_batch *batch, size_t column, const char *name);
/* Makes the batch if `rc` is HR_OK, and empties the assembly either way. `facts` are the row's. */
hr_status hr_assembly_finish(hr_assembly *assembly, hr_status rc, int64_t rows, unsigned facts,
                             hr_batch **out, hr_error *err);

/* These make a batch of one column. The first takes over `array`, also on failure. */
hr_status hr_column_of_array(hr_batch **out, const hr_type *type, struct ArrowArray *array,
                             hr_error *err);
hr_status hr_column_of_builder(hr_batch **out, hr_builder *builder, int64_t rows, hr_error *err);
hr_status hr_column_of_nulls(hr_batch **out, const hr_type *type, int64_t rows, hr_error *err);

#endif
