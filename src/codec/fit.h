/* Stores a value in a column of any type, if the column holds it exactly. */
#ifndef HR_FIT_H
#define HR_FIT_H

#include "codec/writer.h"
#include "column/builder.h"

/* Fills the slot that the builder is at, and says so in *stored. The value is not null; one of
 * Arrow's nested values fits only a JSON column. `json` is lent for writing those. */
hr_status hr_fit(hr_builder *builder, const hr_value *value, hr_writer *json, bool *stored,
                 hr_error *err);
/* Fails with the field, its type and the value. */
hr_status hr_misfit(const hr_builder *builder, const hr_value *value, hr_error *err);
/* The child that is null although its type forbids that, among the values that the struct or list
 * has just ended with; or NULL. */
hr_builder *hr_null_in_required(hr_builder *builder);
/* Whether it is an integer by its digits: 4.9999999999999999 is not, though its double is. */
bool hr_is_whole(const hr_value *value);
/* Any number as decimal text, for which `out` has HR_DECIMAL_SIZE bytes; empty for other values. */
hr_bytes hr_number_text(char *out, const hr_value *value);

#endif
