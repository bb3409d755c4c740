/* Which collection of which deployment a source or a sink means. */
#ifndef HR_MONGO_ADDRESS_H
#define HR_MONGO_ADDRESS_H

#include <mongoc/mongoc.h>

#include "base/base.h"

/* clang-format off */
#define HR_MONGO_ADDRESS_OPTIONS                                                                   \
    {.name = "location", .required = true,                                                         \
     .help = "mongodb://host/database.collection?options"},                                        \
    {.name = "database", .help = "the database, if the location is a plain MongoDB URI"},          \
    {.name = "collection", .help = "the collection, if the location is a plain MongoDB URI"},      \
    {.name = "username", .environment = "HEADRACE_MONGODB_USERNAME",                               \
     .help = "the user, unless the location names one"},                                           \
    {.name = "password", .environment = "HEADRACE_MONGODB_PASSWORD", .secret = true,               \
     .help = "the user's password, unless the location holds one"}
/* clang-format on */

typedef struct hr_mongo_address {
    mongoc_uri_t *uri;
    char *database;
    char *collection;
    char *place; /* for messages; it holds no login and no options */
    /* The path names the data, so it need not be the database that knows the user. */
    bool may_log_in_at_admin;
} hr_mongo_address;

extern const char *const hr_mongo_schemes[];

/* Clear `out` also after a failure. */
hr_status hr_mongo_address_parse(hr_mongo_address *out, const hr_options *options, hr_error *err);
void hr_mongo_address_clear(hr_mongo_address *address);

#endif
