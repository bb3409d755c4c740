/* The _id of a row that brings none. It is an ObjectId, laid out as any driver's:
 *
 *   4 bytes  when the write began, plus one for every 2^24 ids of the task
 *   4 bytes  the run's nonce plus the task's index
 *   1 byte   the attempt's nonce; the run's, if every attempt writes the same rows
 *   3 bytes  the count of the task's ids so far */
#ifndef HR_MONGO_IDS_H
#define HR_MONGO_IDS_H

#include "connector/mongodb/sink.h"

bson_oid_t hr_mongo_make_id(const hr_mongo_target *target, const hr_mongo_receipt *attempt);
/* Removes the rows for which other attempts at the task made ids. */
hr_status hr_mongo_sweep(const hr_mongo_target *target, const hr_mongo_receipt *attempt,
                         hr_error *err);

#endif
