/* What the user asks of the collection: pipelines and their options. */
#ifndef HR_MONGO_QUERY_H
#define HR_MONGO_QUERY_H

#include "connector/mongodb/document.h"

typedef struct hr_mongo_query {
    bson_t **pipelines; /* arrays of stages; with no pipeline given, one that is empty */
    size_t n_pipelines;
    bool one_split_each; /* the user has cut the work into pipelines */
    bson_t *options;     /* members that both find and aggregate take */
    int64_t batch_rows;  /* the most that a reply may hold */
} hr_mongo_query;

/* Clear `out` also after a failure. */
hr_status hr_mongo_query_parse(hr_mongo_query *out, const hr_options *options, hr_error *err);
void hr_mongo_query_clear(hr_mongo_query *query);

/* What holds for every stage of a pipeline. */
enum {
    HR_STAGES_PER_DOCUMENT = 1,  /* it gives the same rows when it runs on each range in turn */
    HR_STAGES_KEEP_ID = 2,       /* a document gives at most one row, with the document's _id */
    HR_STAGES_ONLY_MATCH = 4,    /* a later $sort can still use an index */
    HR_STAGES_DETERMINISTIC = 8, /* the same documents give the same rows */
    HR_STAGES_ALL = 15,
};

unsigned hr_mongo_stage_traits(const bson_t *pipeline);

#endif
