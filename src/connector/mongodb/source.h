/* What the parts of the source share. */
#ifndef HR_MONGO_SOURCE_H
#define HR_MONGO_SOURCE_H

#include "connector/mongodb/client.h"
#include "connector/mongodb/query.h"
#include "connector/mongodb/snapshot.h"

typedef enum hr_mongo_split_by {
    HR_SPLIT_BY_AUTO,
    HR_SPLIT_BY_ID,
    HR_SPLIT_BY_NONE,
} hr_mongo_split_by;

typedef struct hr_mongo_source {
    hr_mongo_pool pool;
    hr_mongo_query query;
    hr_mongo_split_by split_by;
    bool snapshot;
    hr_mongo_pace pace;
} hr_mongo_source;

/* The server may keep more rows than a filter does, so with one, it can neither limit nor count. */
static inline int64_t hr_mongo_scan_limit(const hr_scan *scan)
{
    return scan->limit < 0 || scan->filter ? INT64_MAX : scan->limit;
}

static inline bool hr_mongo_scan_counts(const hr_scan *scan)
{
    return scan->columns && scan->n_columns == 0 && !scan->filter;
}

hr_status hr_mongo_plan(void *self, const hr_scan *scan, hr_plan *plan, unsigned *traits,
                        hr_error *err);
hr_status hr_mongo_maximum(void *self, const hr_scan *scan, const hr_filter *at_least, hr_buf *out,
                           hr_error *err);
hr_status hr_mongo_open(void *self, const hr_scan *scan, hr_bytes split, void **out, hr_error *err);
hr_status hr_mongo_next(void *opened, hr_block *out, hr_error *err);
void hr_mongo_locate(void *opened, const hr_block *block, size_t offset, char *place, size_t size);
void hr_mongo_close(void *self);

#endif
