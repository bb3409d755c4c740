/* The commands that open a cursor on a split. */
#ifndef HR_MONGO_COMMAND_H
#define HR_MONGO_COMMAND_H

#include "connector/mongodb/source.h"

typedef struct hr_mongo_request {
    const hr_mongo_source *source;
    const hr_scan *scan;
    const hr_mongo_split *split;
    bson_value_t after; /* the split's own bound, or where an earlier cursor left off */
    int64_t limit;      /* INT64_MAX for none */
    int64_t batch_rows;
    bool untracked;    /* in record order, but with no record ids asked for */
    bool single_batch; /* a hint that no getMore will follow */
} hr_mongo_request;

/* The rows of the split. For a scan that counts, and not in record order, one row {n: count}. */
bson_t *hr_mongo_read_command(const hr_mongo_request *request);
/* One row with the "$recordId" of the document whose _id is `after`. */
bson_t *hr_mongo_record_command(const hr_mongo_request *request);
/* Up to two rows, one for each document whose _id is `after`. */
bson_t *hr_mongo_twins_command(const hr_mongo_request *request);

#endif
