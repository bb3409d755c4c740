/* What the parts of the sink share. */
#ifndef HR_SEARCH_SINK_H
#define HR_SEARCH_SINK_H

#include "connector/elasticsearch/client.h"
#include "connector/elasticsearch/mapping.h"

typedef enum hr_search_mode {
    HR_SEARCH_MODE_ERROR,
    HR_SEARCH_MODE_IGNORE,
    HR_SEARCH_MODE_OVERWRITE,
    HR_SEARCH_MODE_APPEND,
    HR_SEARCH_MODE_UPSERT,
} hr_search_mode;

typedef enum hr_search_op {
    HR_SEARCH_OP_INDEX,
    HR_SEARCH_OP_CREATE,
    HR_SEARCH_OP_UPDATE,
    HR_SEARCH_OP_DELETE,
    HR_SEARCH_OP_NONE,
} hr_search_op;

extern const char *const hr_search_op_names[HR_SEARCH_OP_NONE];
hr_search_op hr_search_op_named(hr_bytes name);

/* What a column is to the sink. */
typedef enum hr_search_role {
    HR_SEARCH_ROLE_ID,
    HR_SEARCH_ROLE_INDEX,
    HR_SEARCH_ROLE_ROUTING,
    HR_SEARCH_ROLE_OP,
    HR_SEARCH_ROLE_FIELD,
    HR_SEARCH_ROLE_NONE,
} hr_search_role;

/* An index, alias or data stream that is known to exist. It never changes once it is shared. */
typedef struct hr_search_target {
    char *name;
    char *path;    /* the name, escaped */
    char *written; /* the concrete index that takes its writes, escaped */
    hr_search_mapping mapping;
    bool is_stream;
    bool is_ours; /* this run made it, and may remove it */
    struct hr_search_target *next;
} hr_search_target;

typedef struct hr_search_sink {
    hr_search_client client;
    hr_search_mode mode;
    hr_search_op op;
    unsigned meta; /* a bit for each role before HR_SEARCH_ROLE_FIELD that is heeded */
    const json_t *source_fields, *mappings, *settings;
    pthread_mutex_t lock;
    hr_search_target *targets;
} hr_search_sink;

/* Whether the rows go to a new index, which a failure removes. */
static inline bool hr_search_builds(const hr_search_sink *sink)
{
    return sink->mode <= HR_SEARCH_MODE_OVERWRITE;
}

static inline bool hr_search_declined(const hr_write *write)
{
    return write->state.size > 0;
}

hr_search_role hr_search_role_of(const hr_search_sink *sink, hr_bytes column);

/* HR_DATA for a name that is a pattern, a list or part of the API. */
hr_status hr_search_check_name(hr_bytes name, hr_error *err);
/* Appends the name that the run's rows go to, if the sink has one. */
void hr_search_destination(const hr_search_sink *sink, const hr_write *write, hr_buf *out);
/* Asks the server. *out is NULL when there is no such name, and otherwise the caller's. */
hr_status hr_search_target_load(hr_search_sink *sink, const hr_write *write, const char *name,
                                hr_search_target **out, hr_error *err);
/* Lends the sink's own, which is asked for once. One that is missing is made for rows of `type`;
 * with no type, *out is NULL then. */
hr_status hr_search_target_get(hr_search_sink *sink, const hr_write *write, const char *name,
                               const hr_type *type, const hr_search_target **out, hr_error *err);
void hr_search_targets_free(hr_search_target *first);

/* Field types that not every server has. */
enum { HR_SEARCH_HAS_UNSIGNED = 1, HR_SEARCH_HAS_DENSE_VECTOR = 2, HR_SEARCH_HAS_KNN_VECTOR = 4 };

/* The body that creates an index for rows of `type`. `templated` is the mappings that the server's
 * templates give it, or NULL. Returns NULL when memory is out. */
json_t *hr_search_definition(const hr_search_sink *sink, const hr_type *type,
                             const json_t *templated, unsigned abilities);

/* Gives the target's name to the index that an overwrite has built. */
hr_status hr_search_publish(hr_search_sink *sink, const char *built, hr_error *err);

hr_status hr_search_writer_open(void *self, const hr_write *write, hr_task *task, void **out,
                                hr_error *err);
hr_status hr_search_writer_write(void *opened, const hr_batch *batch, hr_error *err);
/* The receipt is {"indices": {name: true}} for those written to, and the members of a census. */
hr_status hr_search_writer_finish(void *opened, hr_buf *receipt, hr_error *err);
void hr_search_writer_close(void *opened);

#endif
