/* Queries written as Extended JSON. */
#ifndef HR_MONGO_EXTENDED_JSON_H
#define HR_MONGO_EXTENDED_JSON_H

#include "base/json.h"
#include "connector/mongodb/document.h"

/* The option `name`, given as JSON or as its text, which must be a JSON_ARRAY or a JSON_OBJECT as
 * `type` says. Sets *out to NULL when the option has no value. */
hr_status hr_mongo_option_bson(bson_t **out, const hr_options *options, const char *name,
                               json_type type, hr_error *err);

#endif
