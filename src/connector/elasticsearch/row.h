/* A row as a document that its target's mapping takes, and the texts that address it. */
#ifndef HR_SEARCH_ROW_H
#define HR_SEARCH_ROW_H

#include "codec/encode.h"
#include "codec/json_read.h"
#include "connector/elasticsearch/sink.h"

/* The value of a meta or key column. */
typedef struct hr_search_label {
    hr_buf text;
    hr_value_kind kind; /* HR_VALUE_NULL for none, and HR_VALUE_STRUCT for any that is nested */
    bool any_kind;      /* another row's may be of another */
} hr_search_label;

struct hr_search_column {
    hr_search_role role;
    ptrdiff_t key;         /* which of the job's key columns it is, or -1 */
    size_t name, name_end; /* in `keys`: the name as JSON, with its colon */
};

struct hr_search_format {
    const hr_search_field *field;
    hr_search_dates *dates; /* NULL when ISO 8601 will do */
};

typedef struct hr_search_row {
    const hr_search_sink *sink;
    hr_search_label *labels; /* one for each role before HR_SEARCH_ROLE_FIELD, then for each key */
    size_t n_keys;
    hr_buf document;
    int64_t nulled;

    const hr_batch *batch;
    int64_t row;
    struct hr_search_column *columns;
    size_t n_columns;
    hr_buf keys, whole, json;
    hr_writer writer;
    struct hr_search_format *formats;
    size_t n_formats;
    bool omit_nulls, nan_as_null;
} hr_search_row;

/* Clear `self` also after a failure. */
hr_status hr_search_row_init(hr_search_row *self, const hr_search_sink *sink, hr_error *err);
void hr_search_row_clear(hr_search_row *self);
/* For the rows of `batch`, which is only lent. */
hr_status hr_search_row_bind(hr_search_row *self, const hr_batch *batch, hr_error *err);
/* These fill `labels`, and then that row's `document`. HR_DATA is the row's own fault. */
hr_status hr_search_row_label(hr_search_row *self, int64_t row, hr_error *err);
hr_status hr_search_row_encode(hr_search_row *self, const hr_search_mapping *mapping,
                               hr_error *err);

/* Leaves `value` in `json` as checked Extended JSON with no white space, and sets a lexer to it.
 * With no value, it is the row that is left in `whole`. */
hr_status hr_search_row_spell(hr_search_row *self, const hr_value *value, hr_lexer *lexer,
                              hr_error *err);

#endif
