/* A filter as a query that keeps at least its rows. The engine drops the rest. */
#ifndef HR_MONGO_MATCH_H
#define HR_MONGO_MATCH_H

#include "connector/mongodb/document.h"

/* What is known of the collection. */
enum {
    HR_MATCH_BYTE_ORDER = 1, /* no collation changes how strings compare */
    HR_MATCH_FLAT = 2,       /* no array lies on the path of hr_mongo_open_path */
};

/* Appends a $match to `stages`, unless it would keep every document. `filter` may be NULL. */
void hr_mongo_add_match(bson_t *stages, const hr_filter *filter, unsigned facts);
/* The column as a query names it, for bson_free; NULL if no query can. */
char *hr_mongo_path(const hr_filter *column);
/* The same, for the column whose values of other kinds the filter also keeps; NULL for none. */
char *hr_mongo_open_path(const hr_filter *filter);

#endif
