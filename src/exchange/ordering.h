/* The order that an exchange puts rows in. */
#ifndef HR_ORDERING_H
#define HR_ORDERING_H

#include "column/key.h"

/* With no columns and no shuffle, the rows keep their order. */
typedef struct hr_ordering {
    hr_key_column *columns; /* rows with equal keys keep their order */
    size_t n_columns;
    bool together; /* only equality matters, and equal keys are never in two parts */
    bool shuffles;
    uint64_t seed;
} hr_ordering;

/* clang-format off */
#define HR_SORT_OPTIONS                                                                            \
    {.name = "keys", .kind = HR_OPTION_NAMES, .required = true, .help = "the columns to sort by"}, \
    {.name = "descending", .kind = HR_OPTION_JSON, .help = "true, or a list with a flag for each key"}
/* clang-format on */

/* Sets the columns from the options above, which outlive them. The caller frees `columns`. */
hr_status hr_ordering_read(hr_ordering *ordering, const hr_options *options, hr_error *err);
/* Fails if rows of this type lack a key, or one of their keys has no order. */
hr_status hr_ordering_check(const hr_ordering *ordering, const hr_type *type, hr_error *err);

#endif
