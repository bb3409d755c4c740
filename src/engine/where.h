/* Which rows a scan keeps: a job's leading filters, and the field of an incremental read. */
#ifndef HR_WHERE_H
#define HR_WHERE_H

#include "plugin/filter.h"

typedef struct hr_names {
    const char *const *items; /* NULL for all columns */
    size_t count;
} hr_names;

typedef struct hr_where {
    json_t *conditions;     /* the trees of the filters */
    hr_filter *filter;      /* all of them; NULL for none */
    json_t *field;          /* the incremental column's tree, or NULL */
    hr_filter *incremental; /* the same, built */

    json_t *names;    /* holds the names below */
    hr_names tested;  /* the columns that these read */
    hr_names scanned; /* those, and all that the job needs besides */
    hr_type *schema;  /* the tested columns of a given schema, or NULL */
} hr_where;

/* Adds a filter, which may read only `visible`. */
hr_status hr_where_add(hr_where *where, json_t *condition, hr_names visible, hr_error *err);
/* After the last filter. `schema` is the whole given one, or NULL. */
hr_status hr_where_finish(hr_where *where, const json_t *options, const hr_type *schema,
                          hr_names selected, hr_error *err);
/* The AND of an array of trees, which knows the given schema. */
hr_status hr_where_build(hr_filter **out, const hr_where *where, json_t *conditions, hr_error *err);
void hr_where_clear(hr_where *where);

/* The fields of a schema that have these names, which it must have. NULL when memory is out. */
hr_type *hr_schema_cut(const hr_type *schema, hr_names names);

#endif
