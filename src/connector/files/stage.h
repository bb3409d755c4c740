/* The life of a write: a hidden folder is made, filled, and then published or removed. */
#ifndef HR_STAGE_H
#define HR_STAGE_H

#include "connector/files/find.h"
#include "connector/files/target.h"

#define HR_PART_PREFIX "part-"

/* Checks the target against the mode, and makes the staging folder. */
hr_status hr_stage_begin(const hr_target *target, const char *run, hr_buf *state, hr_error *err);
hr_status hr_stage_load(hr_stage *out, const hr_target *target, const hr_write *write,
                        hr_error *err);
/* Publishes `pieces`, or finishes or recognises an earlier try at that. */
hr_status hr_stage_commit(hr_stage *stage, const json_t *pieces, const hr_type *type,
                          hr_error *err);
/* Removes all that the job made, unless its commit is recorded and must roll forward. */
void hr_stage_discard(const hr_stage *stage);

/* What is at the target now. */
typedef struct hr_occupant {
    hr_file file;
    hr_listing listing; /* of a folder */
    hr_found parts;     /* at any depth; only for an append, or with partitions */
    bool exists;        /* a folder with only hidden files does not */
} hr_occupant;

/* Takes the target's lock, and finishes the commits that other jobs left. *lock must be unlocked,
 * and the occupant freed, either way. */
hr_status hr_stage_inspect(const hr_stage *stage, int *lock, hr_occupant *out, hr_error *err);
void hr_occupant_free(hr_occupant *occupant);
/* Fails if the mode does not allow writing there, and sets `ignored`. */
hr_status hr_stage_check_mode(hr_stage *stage, const hr_occupant *occupant, hr_error *err);
/* Where the staging folder of a folder's commit lies while that goes file by file. */
hr_path hr_stage_inside(const hr_stage *stage);

/* append.c */
hr_status hr_append_check_layout(const hr_stage *stage, const hr_found *parts, hr_error *err);
/* Fails if a column of a part would become JSON when read together with files of `type`. */
hr_status hr_append_check_schema(const hr_stage *stage, const hr_found *parts, const hr_type *type,
                                 hr_error *err);

#endif
