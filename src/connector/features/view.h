/* One state of a store, with the definitions that a job brings and the stores behind it.
 * Its messages name the store. */
#ifndef HR_FEATURE_VIEW_H
#define HR_FEATURE_VIEW_H

#include "connector/features/state.h"

typedef struct hr_snapshot {
    hr_log log;
    json_t *state; /* NULL until a fallback store is needed */
} hr_snapshot;

typedef struct hr_view {
    hr_snapshot own;
    hr_snapshot *fallbacks;
    size_t n_fallbacks;
    json_t *given; /* the job's graph, or NULL */
} hr_view;

/* `options` have HR_LOG_OPTIONS, and may have the source's. `view` must be closed either way. */
hr_status hr_view_open(hr_view *view, const hr_options *options, hr_context *context,
                       hr_error *err);
void hr_view_close(hr_view *view);

/* The first store to which the feature was ever written; NULL if there is none. */
hr_status hr_view_holder(const hr_snapshot **out, hr_view *view, const char *key, hr_error *err);
/* Adds the definitions of the feature and of all upstream of it that `graph` lacks, parents first.
 */
hr_status hr_view_add_graph(json_t *graph, hr_view *view, const char *key, hr_error *err);
/* The plan under the store's hash. `graph` may be NULL, and gets what it was made from. */
hr_status hr_view_plan(json_t **plan, json_t **graph, hr_view *view, const char *key,
                       hr_error *err);

#endif
