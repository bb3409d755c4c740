/* Reads at one cluster time, which the server can serve only for a while. */
#ifndef HR_MONGO_SNAPSHOT_H
#define HR_MONGO_SNAPSHOT_H

#include "connector/mongodb/client.h"
#include "connector/mongodb/split.h"

/* Sets the split's `snapshot`, `window` and `taken_at`. `bytes` is the least that the job must
 * read, or -1, and `cursors` how many can read at once. */
hr_status hr_mongo_snapshot_take(hr_mongo_client *client, int64_t bytes, int64_t cursors,
                                 hr_mongo_split *split, hr_error *err);

/* How fast this process has seen the job go through its splits. */
typedef struct hr_mongo_pace {
    pthread_mutex_t lock;
    double started; /* 0 before the first split */
    int64_t first, latest;
} hr_mongo_pace;

/* Notes that `split` is being opened. Fails if at this pace the job will far outlast its snapshot.
 */
hr_status hr_mongo_snapshot_check(hr_mongo_pace *pace, const hr_mongo_split *split,
                                  const char *place, hr_error *err);

#endif
