/* A commit that takes many steps is written down first, in its staging folder, so that any process
 * can finish it: {"moves": [[staged name, final name], ...], "remove": [old name, ...]}. */
#ifndef HR_INTENT_H
#define HR_INTENT_H

#include <jansson.h>

#include "plugin/store.h"

#define HR_STAGING_PREFIX ".headrace-"
/* Written last. It is empty, because Polars reads no folder that holds bytes of another kind. */
#define HR_MANIFEST "_SUCCESS"

/* The staging folder lies in the folder that the names belong to. */
typedef enum hr_intent_kind {
    HR_INTENT_FOLDER, /* that folder is the target, and is half committed while this exists */
    HR_INTENT_FILE,   /* one move, which nobody sees half done */
} hr_intent_kind;

hr_status hr_intent_record(const hr_store *store, const char *staging, hr_intent_kind kind,
                           const json_t *intent, hr_error *err);
hr_status hr_intent_exists(const hr_store *store, const char *staging, hr_intent_kind kind,
                           bool *out, hr_error *err);
/* Does what is left of it, and removes the staging folder. */
hr_status hr_intent_carry_out(const hr_store *store, const char *staging, hr_intent_kind kind,
                              hr_error *err);

/* Finishes the commits that other jobs left in `folder`. */
hr_status hr_finish_commits(const hr_store *store, const char *folder, hr_error *err);
/* Fails if the listing shows one. */
hr_status hr_refuse_half_committed(const hr_store *store, const hr_listing *listing, hr_error *err);

static inline bool hr_is_staging(const char *path)
{
    return hr_starts_with(hr_path_name(path), HR_STAGING_PREFIX);
}

#endif
