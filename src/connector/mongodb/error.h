/* libmongoc's and the server's errors, as a status and one line. */
#ifndef HR_MONGO_ERROR_H
#define HR_MONGO_ERROR_H

#include "connector/mongodb/address.h"

/* `command` names what failed; NULL for connecting. */
hr_status hr_mongo_fail(const hr_mongo_address *address, const char *command,
                        const bson_error_t *error, hr_error *err);

/* Whether a failure is the server's answer to the command, and not a fault on the way. */
static inline bool hr_mongo_refused(hr_status status)
{
    return status != HR_OK && status != HR_UNAVAILABLE && status != HR_CANCELLED;
}

#endif
