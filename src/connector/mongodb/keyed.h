/* Upserts, updates and deletes by key.
 *
 * They must be applied in source order. The first task applies its own, and is the only task where
 * the engine decides. Any later task stages its statements, and the commit applies those. */
#ifndef HR_MONGO_KEYED_H
#define HR_MONGO_KEYED_H

#include "connector/mongodb/bulk.h"

/* Which BSON types the target has been seen to hold, or to lack, under each key. */
typedef struct hr_mongo_key_types {
    uint32_t fitting[HR_MONGO_MOST_KEYS];
    uint32_t foreign[HR_MONGO_MOST_KEYS];
} hr_mongo_key_types;

/* Appends the statement for one document. HR_DATA refuses the row, and adds nothing. */
hr_status hr_mongo_statement(const hr_mongo_target *target, hr_mongo_key_types *types,
                             hr_bytes document, hr_buf *out, hr_error *err);
/* Appends the document in which the attempt stages its next statement. */
void hr_mongo_stage(const hr_mongo_receipt *attempt, hr_bytes statement, hr_buf *out);
/* Applies what the attempts have staged, and drops it. */
hr_status hr_mongo_apply_staged(const hr_mongo_target *target, const hr_mongo_receipt *attempts,
                                size_t n_attempts, hr_error *err);

#endif
