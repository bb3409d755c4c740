/* What the parts of ededup share. */
#ifndef HR_EXACT_H
#define HR_EXACT_H

#include "transform/dedup/sketch.h"
#include "transform/dedup/snapshot.h"

/* A sketch's record. With `removed_ids`, a third column holds the row's id as JSON. */
typedef struct hr_sighting {
    hr_seen seen;
    int64_t place; /* HR_RECALLED for a hash of the snapshot */
} hr_sighting;

#define HR_RECALLED (-1)

/* What the leader decides for all tasks. It travels as the step's note. */
typedef struct hr_exact_note {
    hr_stash_name source; /* of the snapshot to recall; empty for none */
    bool saves, reports;  /* the new snapshot and the removed ids */
    bool continues;
    uint32_t work, mirror; /* hashes of the lineage's; no mirror is 0 */
} hr_exact_note;

typedef enum hr_exact_place { HR_OLD_SNAPSHOT, HR_NEW_SNAPSHOT, HR_REMOVED_IDS } hr_exact_place;

typedef struct hr_exact {
    hr_context *context;
    const char *columns[3]; /* the text's, and the id's if it is needed */
    const hr_options *options;
    const char *locations[3]; /* by hr_exact_place; NULL if not used */
    hr_place places[3];       /* opened on first use */
    pthread_mutex_t lock;
    bool prepared, committed;
} hr_exact;

hr_status hr_exact_read_note(hr_exact_note *out, const hr_step *step, hr_error *err);
hr_status hr_exact_open(hr_exact *self, hr_exact_place which, const hr_place **out, hr_error *err);
/* Names the place, which is open, in a failure's message. */
hr_status hr_exact_at(const hr_exact *self, hr_exact_place which, hr_status rc, hr_error *err);
/* Where this run's judges leave their files for an open place. */
hr_path hr_exact_stash(const hr_exact *self, hr_exact_place which);

extern const hr_transform_ops hr_exact_sketch, hr_exact_recall, hr_exact_judge;

#endif
