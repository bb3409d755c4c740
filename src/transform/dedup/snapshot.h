/* The hashes that earlier jobs have seen: a stash, and a manifest that names it. docs/dedup.md has
 * the format. A message gives the cause alone. */
#ifndef HR_SNAPSHOT_H
#define HR_SNAPSHOT_H

#include "plugin/context.h"
#include "transform/dedup/sha256.h"
#include "transform/dedup/stash.h"

typedef struct hr_seen {
    uint8_t hash[HR_SHA256_SIZE];
    uint32_t work; /* stands for the work that first kept the text */
    uint32_t file; /* stands for the mirrored file that holds it; 0 for any other target */
} hr_seen;

_Static_assert(sizeof(hr_seen) == 40, "snapshots hold these bytes");

/* Keys are in the order of the hashes. */
static inline int64_t hr_seen_key(const hr_seen *seen)
{
    return (int64_t)__builtin_bswap64(hr_load_u64(seen->hash)) ^ INT64_MIN;
}

typedef struct hr_stash_name {
    char text[32];
} hr_stash_name;

/* Of the stash that a run fills. */
hr_stash_name hr_snapshot_stash(const char *run);
/* Finds the stash of the snapshot in `folder`, and checks that it is whole. */
hr_status hr_snapshot_find(const hr_place *folder, hr_stash_name *out, hr_error *err);
/* Starts the run's stash, unless an earlier attempt of the run has `published` it already. */
hr_status hr_snapshot_begin(const hr_place *folder, const char *run, bool *published,
                            hr_error *err);
/* Makes the run's stash the snapshot, unless another job has replaced that since the begin. */
hr_status hr_snapshot_publish(const hr_place *folder, hr_context *context, hr_error *err);
/* Removes the run's stash, unless it is the snapshot. */
void hr_snapshot_discard(const hr_place *folder, const char *run);

#endif
