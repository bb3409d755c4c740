/* What a store's commits add up to. It is the JSON of a checkpoint:
 * {"commit", "features": {KEY: {"definitions", "segments", "id_kinds"}},
 *  "retired": {FILE: time}}. */
#ifndef HR_FEATURE_STATE_H
#define HR_FEATURE_STATE_H

#include "connector/features/log.h"

/* As of the connected store's last commit. */
hr_status hr_state_load(json_t **out, const hr_log *log, hr_error *err);
/* As hr_log_append, and now and then leaves a checkpoint. Takes over `entry`, which may be NULL for
 * a lack of memory. */
hr_status hr_state_commit(const hr_log *log, const char *run, int64_t base, json_t *entry,
                          hr_error *err);
/* Forgets all that came after `commit`. A segment then counts only its rows up to there. */
hr_status hr_state_rewind(json_t *state, int64_t commit, hr_error *err);

/* Oldest first; NULL or empty for a feature that was never written. */
static inline json_t *hr_state_segments(const json_t *state, const char *key)
{
    return json_object_get(json_object_get(json_object_get(state, "features"), key), "segments");
}

/* The last one recorded, or NULL. */
json_t *hr_state_definition(const json_t *state, const char *key);
/* As the first commit of that version recorded them, or NULL. */
json_t *hr_state_id_kinds(const json_t *state, const char *key, const char *version);
int64_t hr_segment_rows(const json_t *segment);

#endif
