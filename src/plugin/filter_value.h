/* What a filter does with single values: finding, comparing and calculating. */
#ifndef HR_FILTER_VALUE_H
#define HR_FILTER_VALUE_H

#include "codec/json_read.h"
#include "column/batch.h"

/* Values compare only within one of the families before HR_FAMILY_OTHER. */
typedef enum hr_family {
    HR_FAMILY_BOOL,
    HR_FAMILY_NUMBER,
    HR_FAMILY_STRING,
    HR_FAMILY_BINARY,
    HR_FAMILY_UUID,
    HR_FAMILY_OBJECT_ID,
    HR_FAMILY_INSTANT, /* timestamps and dates */
    HR_FAMILY_TIME,
    HR_FAMILY_DURATION,
    HR_FAMILY_OTHER,
    HR_FAMILY_NULL,
} hr_family;

/* The outcomes of a comparison; 0 when the values do not compare. */
enum {
    HR_LESS = 1,
    HR_EQUAL = 2,
    HR_GREATER = 4,
    HR_UNORDERED = 8, /* one is NaN */
    HR_ANY_OUTCOME = 15,
};

typedef enum hr_arithmetic {
    HR_ADD,
    HR_SUBTRACT,
    HR_MULTIPLY,
    HR_DIVIDE,
    HR_FLOOR_DIVIDE,
    HR_REMAINDER,
} hr_arithmetic;

/* filter_compare.c. A double with `bytes` is a literal: to a decimal, it is what its digits say. */
hr_family hr_family_of(const hr_value *value);
const char *hr_family_name(hr_family family);
unsigned hr_compare(const hr_value *a, const hr_value *b);
/* `pattern` has % and _, and a backslash before a character that stands for itself. */
bool hr_like(hr_bytes text, hr_bytes pattern);

/* filter_number.c */
unsigned hr_compare_numbers(const hr_value *a, const hr_value *b);
double hr_nearest_double(const hr_value *number);
/* Null unless both are numbers, and for a division by zero. */
hr_value hr_calculate(hr_arithmetic arithmetic, const hr_value *a, const hr_value *b);

/* filter_field.c */
/* Holds what the values that it finds borrow, until its next call. Start from {0}. */
typedef struct hr_finder {
    hr_lexer lexer;
    hr_buf text;
} hr_finder;

void hr_finder_free(hr_finder *finder);
/* Replaces `value` with its field at `path`, which may be empty, or with null. JSON text becomes
 * the scalar that it spells, if it is one. */
hr_status hr_find(hr_finder *finder, hr_value *value, char *const *path, size_t n_path,
                  hr_error *err);

/* A field of a batch's rows: as far as it is a column, and the path that is left from there. */
typedef struct hr_field {
    const hr_type *type; /* NULL when the rows lack it */
    const struct ArrowArray *array;
    int64_t first;
    char *const *path;
    size_t n_path;
} hr_field;

hr_field hr_field_of(const hr_batch *batch, char *const *path, size_t n_path);
hr_status hr_field_at(hr_finder *finder, const hr_field *field, int64_t row, hr_value *out,
                      hr_error *err);

#endif
