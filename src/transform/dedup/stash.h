/* A hidden folder in which judges, in any process, leave files for the end of the job. Each file is
 * named by its first key, its last key and a checksum, so a second attempt adds nothing new, and
 * the files sort as their keys do. */
#ifndef HR_STASH_H
#define HR_STASH_H

#include "plugin/store.h"

/* A folder of a local disk or of an object store. Start from {0}. */
typedef struct hr_place {
    hr_address address;
    hr_store store;
    char *path;
} hr_place;

/* Reads HR_STORE_OPTIONS. `out` must be closed either way. */
hr_status hr_place_open(hr_place *out, const char *location, const hr_options *options,
                        hr_error *err);
void hr_place_close(hr_place *place);

/* Empties the stash, or makes it, and leaves `label` in it. */
hr_status hr_stash_begin(const hr_store *store, const char *stash, const char *label,
                         hr_error *err);
/* Appends the label. Fails if the stash is gone. */
hr_status hr_stash_label(const hr_store *store, const char *stash, hr_buf *out, hr_error *err);
hr_status hr_stash_add(const hr_store *store, const char *stash, int64_t first_key,
                       int64_t last_key, hr_bytes content, hr_error *err);
/* Its files in order, without the label. `out` must be freed either way. */
hr_status hr_stash_list(const hr_store *store, const char *stash, hr_listing *out, hr_error *err);
/* Whether the file's keys reach into this range. */
bool hr_stash_covers(const hr_file *file, int64_t first_key, int64_t last_key);
/* Replaces the content of `out`, and checks it. */
hr_status hr_stash_read(const hr_store *store, const hr_file *file, hr_buf *out, hr_error *err);
/* Joins its files into the one at `path`, which appears whole or not at all. */
hr_status hr_stash_join(const hr_store *store, const char *stash, const char *path, hr_error *err);
/* Writes a file that appears whole or not at all, by way of a draft in the stash. */
hr_status hr_stash_publish(const hr_store *store, const char *stash, const char *path,
                           hr_bytes content, hr_error *err);
/* Removes each stash in `folder` whose name starts with `prefix`, but for `spared`. Never fails. */
void hr_stash_sweep(const hr_store *store, const char *folder, const char *prefix,
                    const char *spared);

#endif
