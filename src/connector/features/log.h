/* A feature store's marker and its log of commits, as docs/feature-store-format.md has them.
 * A message gives only the cause; hr_at_log adds the store. */
#ifndef HR_FEATURE_LOG_H
#define HR_FEATURE_LOG_H

#include "plugin/context.h"
#include "plugin/options.h"
#include "plugin/store.h"

#define HR_STORE_FORMAT 1
#define HR_SEGMENTS "segments"
#define HR_CHECKPOINTS "_checkpoints"

/* clang-format off */
#define HR_LOG_OPTIONS                                                                             \
    {.name = "location", .required = true, .help = "the store's folder or URL, and #FEATURE"},     \
    {.name = "feature", .help = "the feature's key, unless the location ends in #KEY"},            \
    {.name = "graph", .kind = HR_OPTION_JSON,                                                      \
     .help = "a list of feature definitions, which take the place of those in the store"},         \
    {.name = "hash_algorithm", .choices = "xxhash64|xxhash32|xxh3_64|md5|sha256",                  \
     .help = "of a new store; by default xxhash64"},                                               \
    {.name = "hash_length", .kind = HR_OPTION_INTEGER,                                             \
     .help = "cut a new store's hashes to this many characters; by default they stay whole"},      \
    HR_STORE_OPTIONS
/* clang-format on */

extern const char *const hr_feature_schemes[];

typedef struct hr_log {
    hr_context *context;
    const hr_options *options;
    char *location; /* of the store alone, with any secrets */
    hr_address address;
    char *feature; /* that the location or the options name; or NULL */
    hr_store store;
    hr_path root;
    json_t *hash; /* {"algorithm", "length"}: the store's, or what a new one would get */
    bool exists;
} hr_log;

static inline hr_status hr_at_log(const hr_log *log, hr_status rc, hr_error *err)
{
    bool plain = rc == HR_OK || rc == HR_CANCELLED || !log->address.name;
    return plain ? rc : hr_error_at(err, "%s", log->address.name);
}

/* Touches no store. `log` must be closed either way. */
hr_status hr_log_init(hr_log *log, const char *location, const hr_options *options,
                      hr_context *context, hr_error *err);
/* Enough to read and write segments. */
hr_status hr_log_connect(hr_log *log, hr_error *err);
/* Also reads the marker, and checks the options against it. The store need not exist. */
hr_status hr_log_open(hr_log *log, hr_error *err);
/* Makes the open store if it is new, and proves that it can take commits safely. */
hr_status hr_log_prepare(hr_log *log, hr_error *err);
void hr_log_close(hr_log *log);
/* Fails unless a feature is named. */
hr_status hr_log_need_feature(const hr_log *log, hr_error *err);
/* Fails unless the open store exists. */
hr_status hr_log_need_store(const hr_log *log, hr_error *err);

/* The file of this number in one of the store's folders. */
hr_path hr_log_numbered(const hr_log *log, const char *folder, int64_t number);
/* These give NULL for a file that is not there, and past the last commit. */
hr_status hr_log_read_file(json_t **out, const hr_log *log, const char *path, hr_error *err);
hr_status hr_log_read(json_t **entry, const hr_log *log, int64_t commit, hr_error *err);
/* HR_EXISTS if another has made the file. */
hr_status hr_log_create_file(const hr_log *log, const char *path, const json_t *json,
                             hr_error *err);

/* Moves *base on past the commits of other runs, and says whether the next is this one's. Fails if
 * the run was abandoned. */
hr_status hr_log_find_run(const hr_log *log, const char *run, int64_t *base, bool *found,
                          hr_error *err);
/* Makes `entry` the next commit, or finds that `run` has made it already. `base` is a commit that
 * was there before the run wrote its first file. After a failure, it may still have been made. */
hr_status hr_log_append(const hr_log *log, const char *run, int64_t base, json_t *entry,
                        int64_t *commit, hr_error *err);

#endif
