/* What a server tells about a collection without scanning it. Where the user may not ask, or the
 * server does not know the question, the answer is "unknown" and not an error. */
#ifndef HR_MONGO_CATALOG_H
#define HR_MONGO_CATALOG_H

#include "connector/mongodb/client.h"
#include "connector/mongodb/document.h"

typedef struct hr_mongo_catalog {
    bson_t *entry;        /* what listCollections says of the name itself */
    bson_t *base;         /* and of the collection under its views; NULL when unknown */
    unsigned view_traits; /* HR_STAGES_* of those views */
    bool is_view;
    bool has_id_order;      /* an index on _id serves queries on this name */
    const char *time_field; /* of a time series */
    bson_value_t uuid;      /* present if commands on this name can be made to check it */
    int64_t bytes, rows;    /* of the base; -1 when unknown */
} hr_mongo_catalog;

/* Fails if the address's collection is missing. Clear `out` also after a failure. */
hr_status hr_mongo_describe(hr_mongo_client *client, hr_mongo_catalog *out, hr_error *err);
void hr_mongo_catalog_clear(hr_mongo_catalog *catalog);

typedef struct hr_mongo_records {
    bson_t *reply; /* with the first document; NULL if scans cannot start at a record id */
    int64_t first, last;
    bson_value_t sync_id;
    bson_value_t process; /* of a member of a replica set; else absent */
} hr_mongo_records;

/* An ObjectId that is new each time the server starts; absent if it tells none. */
hr_status hr_mongo_process(hr_mongo_client *client, bson_value_t *out, hr_error *err);

/* Tries the options that scan by record id, which are not part of the server's documented API. */
hr_status hr_mongo_probe_records(hr_mongo_client *client, hr_mongo_records *out, hr_error *err);

/* Whether the server would answer `pipeline` from an index other than that of _id. */
hr_status hr_mongo_uses_index(hr_mongo_client *client, const bson_t *pipeline,
                              const bson_t *options, bool *out, hr_error *err);

/* Whether an index shows that no array lies on `path`. */
hr_status hr_mongo_is_flat(hr_mongo_client *client, const char *path, bool *out, hr_error *err);
/* Whether a query with these options surely compares strings by their bytes. */
bool hr_mongo_has_byte_order(const hr_mongo_catalog *catalog, const bson_t *options);

/* Appends to `cuts`, with no keys, fewer than `pieces` rising values of `key`, or of the record id
 * if that is NULL, which cut a random sample into even pieces. */
hr_status hr_mongo_sample_cuts(hr_mongo_client *client, const hr_mongo_catalog *catalog,
                               const char *key, int64_t pieces, bson_t *cuts, hr_error *err);

#endif
