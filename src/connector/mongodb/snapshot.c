#include "connector/mongodb/snapshot.h"

#include <time.h>

#include "base/system.h"
#include "connector/mongodb/error.h"

/* A forecast must never fail a job that would have finished, so each of these is generous. */
#define FASTEST_CURSOR_BYTES_PER_SECOND 2e9
#define SHARE_OF_WINDOW_TO_MEASURE 0.2
#define TOLERATED_OVERRUN 2

static hr_status fail_too_slow(const char *place, double seconds, int64_t window, hr_error *err)
{
    return hr_fail(err, HR_IO,
                   "%s: the read would take about %.0f s, but the server keeps a snapshot for %lld "
                   "s; raise minSnapshotHistoryWindowInSeconds there, or read without snapshot",
                   place, seconds, (long long)window);
}

/* The window stays unknown to a user without the right to ask. */
static hr_status ask_window(hr_mongo_client *client, int64_t *window, hr_error *err)
{
    static const char name[] = "minSnapshotHistoryWindowInSeconds";
    bson_t reply;
    hr_status rc = hr_mongo_run(
        client, "admin", BCON_NEW("getParameter", BCON_INT32(1), name, BCON_INT32(1)), &reply, err);
    *window = hr_doc_integer(&reply, name, 0);
    bson_destroy(&reply);
    return hr_mongo_refused(rc) ? HR_OK : rc;
}

hr_status hr_mongo_snapshot_take(hr_mongo_client *client, int64_t bytes, int64_t cursors,
                                 hr_mongo_split *split, hr_error *err)
{
    const hr_mongo_address *address = &client->pool->address;
    if (strcmp(mongoc_server_description_type(client->server), "Standalone") == 0)
        return hr_fail(err, HR_USAGE,
                       "%s: a snapshot needs a replica set or a sharded cluster, and this server "
                       "stands alone; read without snapshot",
                       address->place);
    bson_t reply;
    bson_t *command =
        BCON_NEW("aggregate", BCON_UTF8(address->collection), "pipeline", "[", "]", "cursor", "{",
                 "batchSize", BCON_INT32(0), "}", "readConcern", "{", "level", "snapshot", "}");
    hr_status rc = hr_mongo_run_first(client, command, &reply, err);
    split->snapshot = hr_doc_value(&reply, "cursor.atClusterTime");
    split->taken_at = time(NULL);
    bson_destroy(&reply);
    HR_TRY(rc);
    if (split->snapshot.value_type != BSON_TYPE_TIMESTAMP)
        return hr_fail(err, HR_IO, "%s: the server gave no time for a snapshot; read without one",
                       address->place);

    HR_TRY(ask_window(client, &split->window, err));
    double least = (double)bytes / (double)cursors / FASTEST_CURSOR_BYTES_PER_SECOND;
    if (split->window && least > (double)split->window)
        return fail_too_slow(address->place, least, split->window, err);
    return HR_OK;
}

hr_status hr_mongo_snapshot_check(hr_mongo_pace *pace, const hr_mongo_split *split,
                                  const char *place, hr_error *err)
{
    if (!split->window)
        return HR_OK;
    pthread_mutex_lock(&pace->lock);
    if (pace->started == 0 || split->index <= pace->first) { /* a new pass over the plan */
        pace->started = hr_seconds();
        pace->first = pace->latest = split->index;
    }
    bool advances = split->index > pace->latest;
    pace->latest = HR_MAX(pace->latest, split->index);
    double elapsed = hr_seconds() - pace->started;
    int64_t passed = split->index - pace->first;
    pthread_mutex_unlock(&pace->lock);

    if (!advances || elapsed < (double)split->window * SHARE_OF_WINDOW_TO_MEASURE)
        return HR_OK;
    double total = (double)(time(NULL) - split->taken_at) +
                   elapsed / (double)passed * (double)(split->count - split->index);
    if (total > (double)split->window * TOLERATED_OVERRUN)
        return fail_too_slow(place, total, split->window, err);
    return HR_OK;
}
