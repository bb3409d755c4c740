/* The column of texts that a transform works on. */
#ifndef HR_TEXT_COLUMN_H
#define HR_TEXT_COLUMN_H

#include "column/batch.h"

/* Borrows from its batch. */
typedef struct hr_text_column {
    const hr_type *type;
    const struct ArrowArray *array;
} hr_text_column;

/* Takes strings of any layout, also in a dictionary, and a column of nulls. `option` is the one
 * that names the column, for the error. */
hr_status hr_text_column_find(hr_text_column *out, const hr_batch *batch, const char *name,
                              const char *option, hr_error *err);
/* False for a null, and `text` is then empty. Its `data` is never NULL. */
bool hr_text_column_at(const hr_text_column *column, int64_t row, hr_bytes *text);

#endif
