#include "connector/mongodb/ids.h"

#include "connector/mongodb/primary.h"

#define COUNT_BITS 24
#define LAST_COUNT ((1u << COUNT_BITS) - 1)

static bson_oid_t id_of(const hr_mongo_target *target, int64_t task, int64_t lap, uint32_t tail)
{
    uint32_t words[] = {
        BSON_UINT32_TO_BE(target->began + (uint32_t)lap),
        BSON_UINT32_TO_BE((uint32_t)(target->run + (uint64_t)task)),
        BSON_UINT32_TO_BE(tail),
    };
    bson_oid_t id;
    memcpy(id.bytes, words, sizeof words);
    return id;
}

static uint32_t first_tail(const hr_mongo_target *target, const hr_mongo_receipt *attempt)
{
    return (uint32_t)(target->repeatable ? target->run >> 32 : attempt->attempt) << COUNT_BITS;
}

bson_oid_t hr_mongo_make_id(const hr_mongo_target *target, const hr_mongo_receipt *attempt)
{
    return id_of(target, attempt->task, attempt->ids >> COUNT_BITS,
                 first_tail(target, attempt) | ((uint32_t)attempt->ids & LAST_COUNT));
}

/* The task's ids of one lap, but for those that the attempt has made. */
static bson_t *strays(const hr_mongo_target *target, const hr_mongo_receipt *attempt, int64_t lap)
{
    int64_t task = attempt->task, made = attempt->ids - (lap << COUNT_BITS);
    bson_oid_t low = id_of(target, task, lap, 0), high = id_of(target, task, lap, UINT32_MAX);
    if (made <= 0)
        return BCON_NEW("_id", "{", "$gte", BCON_OID(&low), "$lte", BCON_OID(&high), "}");
    uint32_t tail = first_tail(target, attempt);
    bson_oid_t first = id_of(target, task, lap, tail);
    bson_oid_t last = id_of(target, task, lap, tail | (uint32_t)HR_MIN(made - 1, LAST_COUNT));
    return BCON_NEW("$or", "[", "{", "_id", "{", "$gte", BCON_OID(&low), "$lt", BCON_OID(&first),
                    "}", "}", "{", "_id", "{", "$gt", BCON_OID(&last), "$lte", BCON_OID(&high), "}",
                    "}", "]");
}

hr_status hr_mongo_sweep(const hr_mongo_target *target, const hr_mongo_receipt *attempt,
                         hr_error *err)
{
    hr_mongo_sink *sink = target->sink;
    const char *collection = hr_mongo_inserts_into(target);
    int64_t laps = 0;
    bool any = false;
    for (bool found = true; found || laps << COUNT_BITS <= attempt->ids; laps++) {
        HR_TRY(hr_mongo_any(sink, collection, strays(target, attempt, laps), &found, err));
        any |= found;
    }
    /* From the last, so that a sweep that is cut short leaves no lap behind an empty one. */
    while (any && laps--) {
        bson_t *filter = strays(target, attempt, laps);
        bson_t *command = BCON_NEW("delete", BCON_UTF8(collection), "deletes", "[", "{", "q",
                                   BCON_DOCUMENT(filter), "limit", BCON_INT32(0), "}", "]");
        bson_destroy(filter);
        HR_TRY(hr_mongo_call(sink, NULL, hr_mongo_durably(sink, command), NULL, err));
    }
    return HR_OK;
}
