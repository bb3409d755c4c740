/* A condition on rows, as a tree that sources can walk. docs/filters.md says what it means.
 *
 * A verdict depends on a row's values alone, never on the type of the columns that hold them. */
#ifndef HR_FILTER_H
#define HR_FILTER_H

#include "base/ordinals.h"
#include "column/batch.h"
#include "column/lane.h"
#include "plugin/filter_value.h"

#define HR_DEEPEST_FILTER 100

typedef enum hr_filter_op {
    /* Conditions on conditions. */
    HR_FILTER_AND,
    HR_FILTER_OR,
    HR_FILTER_NOT,
    HR_FILTER_IS_NOT_TRUE,
    /* Conditions on values. */
    HR_FILTER_COMPARE, /* true for the outcomes in `accepts`; a lone literal is on the right */
    HR_FILTER_IS_NULL,
    HR_FILTER_IN,   /* the first argument equals one of the others, which are literals */
    HR_FILTER_LIKE, /* the second argument is a string literal */
    /* Values. */
    HR_FILTER_COLUMN,
    HR_FILTER_LITERAL,
    HR_FILTER_CALCULATE,
} hr_filter_op;

struct hr_filter {
    hr_filter_op op;
    hr_filter **args;
    size_t n_args;

    unsigned accepts;
    hr_arithmetic arithmetic;

    /* A column. */
    char **path;
    size_t n_path;
    const hr_type *given; /* what a given schema converts its values to; else NULL */

    /* A literal. A string that spells a time, an ObjectId or a UUID also stands for that. */
    hr_value value, spelled;
    hr_buf bytes;

    /* IN: what its literals stand for, by family and then by value. */
    hr_value *members;
    size_t n_members;
    unsigned families; /* a bit for each family with which every literal compares */
    hr_ordinals strings, integers, reals; /* the same, hashed; no integers if any is a decimal */
};

/* `where` is SQL text or a JSON tree. */
hr_status hr_filter_new(hr_filter **out, const json_t *where, hr_error *err);
/* The same for a value or a condition. */
hr_status hr_expression_new(hr_filter **out, const json_t *expression, hr_error *err);
/* A value alone, from its tree; and a literal, from its Extended JSON. */
hr_status hr_operand_new(hr_filter **out, const json_t *tree, hr_error *err);
hr_status hr_literal_new(hr_filter **out, json_t *value, hr_error *err);
void hr_filter_free(hr_filter *filter);
/* Adds to the object `names` a key for each top-level column that the filter reads. */
hr_status hr_filter_list_columns(const hr_filter *filter, json_t *names, hr_error *err);

/* The order of an IN's members, for qsort and bsearch. */
int hr_order_members(const void *a, const void *b);

/* The literal as values of this family see it; NULL if they do not compare with it. */
static inline const hr_value *hr_literal_for(const hr_filter *literal, hr_family family)
{
    return family >= HR_FAMILY_OTHER                   ? NULL
           : hr_family_of(&literal->value) == family   ? &literal->value
           : hr_family_of(&literal->spelled) == family ? &literal->spelled
                                                       : NULL;
}

/* filter_sql.c */
hr_status hr_filter_parse(json_t **tree, const char *sql, hr_error *err);
/* The same, with another word than "filter" in its messages. */
hr_status hr_expression_parse(json_t **tree, const char *sql, const char *noun, hr_error *err);

/* filter_check.c */
/* Fails if rows of this type lack a column, or if a comparison could never hold for them. */
hr_status hr_filter_check(const hr_filter *filter, const hr_type *type, hr_error *err);
hr_status hr_expression_check(const hr_filter *filter, const hr_type *type, const char *noun,
                              hr_error *err);
/* The column's type, or that of one around it which holds anything; NULL if there is neither. */
const hr_type *hr_type_of_column(const hr_filter *column, const hr_type *type);
hr_family hr_family_of_type(const hr_type *type);
/* Sets each column's `given`. The schema outlives the filter. */
void hr_filter_give_schema(hr_filter *filter, const hr_type *schema);

/* filter_evaluate.c */
/* In this order, AND is the least of its arguments and OR the greatest. */
enum { HR_FALSE, HR_UNKNOWN, HR_TRUE };

static inline uint8_t hr_verdict_for(const hr_filter *comparison, unsigned outcome)
{
    return !outcome ? HR_UNKNOWN : comparison->accepts & outcome ? HR_TRUE : HR_FALSE;
}

/* Sets `verdicts` to one byte for each row. Safe from any thread. */
hr_status hr_filter_test(const hr_filter *filter, const hr_batch *batch, hr_buf *verdicts,
                         hr_error *err);
/* The rows whose verdict is HR_TRUE. */
hr_status hr_batch_keep(hr_batch **out, const hr_batch *batch, const uint8_t *verdicts,
                        hr_error *err);

/* filter_sweep.c */
/* Tests a condition on values, for one or more rows. False if it has no loop of its own for them.
 */
bool hr_filter_sweep(const hr_filter *node, const hr_batch *batch, uint8_t *out);
hr_status hr_index_members(hr_filter *in, hr_error *err);

/* filter_lane.c */
typedef enum hr_lanes { HR_LANES_NONE, HR_LANES_INTEGER, HR_LANES_REAL } hr_lanes;

enum {
    HR_LANE_OVERFLOWED = 1, /* an integer left int64 */
    HR_LANE_ROUNDED = 2,    /* a whole number may have lost digits as a double */
};

/* What a value's lanes hold; none unless it is made of plain numbers. */
hr_lanes hr_lanes_of(const hr_filter *node, const hr_batch *batch);
/* These return HR_LANE_*. */
unsigned hr_lane_calculate(hr_lane *lane, const hr_filter *node, const hr_batch *batch,
                           int64_t first);
unsigned hr_lane_make_real(hr_lane *lane);

#endif
