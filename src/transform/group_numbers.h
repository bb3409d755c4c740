/* Gives rows with equal keys one number, counting from 0 in the order of their first rows.
 *
 * Each key column is numbered by itself, in a loop for its type, and then the pairs of numbers. */
#ifndef HR_GROUP_NUMBERS_H
#define HR_GROUP_NUMBERS_H

#include "base/ordinals.h"
#include "column/key.h"

/* Start from {0}. All batches have one type, whose first `n_keys` columns are the keys. */
typedef struct hr_group_numbers {
    struct hr_key_numbers *columns;
    size_t n_columns;
    hr_keys keys;
    hr_buf scratch;
} hr_group_numbers;

/* Sets a number for each row. */
hr_status hr_number_groups(hr_group_numbers *numbers, const hr_batch *rows, size_t n_keys,
                           uint32_t *out, hr_error *err);
size_t hr_group_numbers_bytes(const hr_group_numbers *numbers);
void hr_group_numbers_clear(hr_group_numbers *numbers);

#endif
