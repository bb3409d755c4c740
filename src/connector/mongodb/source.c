#include "connector/mongodb/source.h"

#include "connector/mongodb/mongodb.h"

static const hr_option source_options[] = {
    HR_MONGO_ADDRESS_OPTIONS,
    {.name = "pipeline",
     .kind = HR_OPTION_JSON,
     .help = "an aggregation pipeline, as Extended JSON"},
    {.name = "pipelines",
     .kind = HR_OPTION_JSON,
     .help = "a list of pipelines, each read as one split"},
    {.name = "aggregate_options",
     .kind = HR_OPTION_JSON,
     .help = "options of aggregate, such as {\"maxTimeMS\": 60000}"},
    {.name = "read_preference",
     .choices = "primary|primaryPreferred|secondary|secondaryPreferred|nearest",
     .help = "which members to read from"},
    {.name = "snapshot", .kind = HR_OPTION_FLAG, .help = "read everything at one cluster time"},
    {.name = "split_by",
     .choices = "auto|_id|none",
     .fallback = "auto",
     .help = "how to cut the collection; _id lets a read move to another member"},
    {0},
};

static hr_status set_read_preference(hr_mongo_address *address, const char *name, hr_error *err)
{
    static const struct {
        const char *name;
        mongoc_read_mode_t mode;
    } modes[] = {
        {"primary", MONGOC_READ_PRIMARY},
        {"primaryPreferred", MONGOC_READ_PRIMARY_PREFERRED},
        {"secondary", MONGOC_READ_SECONDARY},
        {"secondaryPreferred", MONGOC_READ_SECONDARY_PREFERRED},
        {"nearest", MONGOC_READ_NEAREST},
    };
    mongoc_read_prefs_t *wish = mongoc_read_prefs_copy(mongoc_uri_get_read_prefs_t(address->uri));
    for (size_t i = 0; name && i < HR_COUNT(modes); i++)
        if (strcmp(name, modes[i].name) == 0)
            mongoc_read_prefs_set_mode(wish, modes[i].mode);
    bool valid = mongoc_read_prefs_is_valid(wish);
    mongoc_uri_set_read_prefs_t(address->uri, wish);
    mongoc_read_prefs_destroy(wish);
    if (valid)
        return HR_OK;
    return hr_fail(err, HR_USAGE,
                   "%s: the read preference primary allows no readPreferenceTags and no "
                   "maxStalenessSeconds; remove them from the location",
                   address->place);
}

/* A command that is sent as it is does not get the URI's read concern from libmongoc. */
static hr_status set_read_concern(hr_mongo_source *source, hr_error *err)
{
    bool given = bson_has_field(source->query.options, "readConcern");
    if (given && source->snapshot)
        return hr_fail(err, HR_USAGE, "give \"snapshot\" or a readConcern, not both");
    const char *level =
        mongoc_read_concern_get_level(mongoc_uri_get_read_concern(source->pool.address.uri));
    if (level && !given && !source->snapshot)
        BCON_APPEND(source->query.options, "readConcern", "{", "level", BCON_UTF8(level), "}");
    return HR_OK;
}

static void source_destroy(void *self)
{
    hr_mongo_source *source = self;
    hr_mongo_query_clear(&source->query);
    hr_mongo_pool_clear(&source->pool);
    free(source);
}

static hr_status source_create(void **self, hr_context *context, const hr_options *options,
                               void *user, hr_error *err)
{
    (void)user;
    hr_mongo_source *source = malloc(sizeof *source);
    if (!source)
        return hr_no_memory(err);
    const char *split_by = hr_option_text(options, "split_by");
    *source = (hr_mongo_source){
        .split_by = strcmp(split_by, "_id") == 0    ? HR_SPLIT_BY_ID
                    : strcmp(split_by, "none") == 0 ? HR_SPLIT_BY_NONE
                                                    : HR_SPLIT_BY_AUTO,
        .snapshot = hr_option_flag(options, "snapshot"),
        .pace = {.lock = PTHREAD_MUTEX_INITIALIZER},
    };
    hr_status rc = hr_mongo_pool_init(&source->pool, context, options, err);
    if (rc == HR_OK)
        rc = hr_mongo_query_parse(&source->query, options, err);
    if (rc == HR_OK)
        rc = set_read_preference(&source->pool.address, hr_option_text(options, "read_preference"),
                                 err);
    if (rc == HR_OK)
        rc = set_read_concern(source, err);
    if (rc == HR_OK)
        *self = source;
    else
        source_destroy(source);
    return rc;
}

const hr_source_ops hr_mongodb_source = {
    .version = HR_PLUGIN_VERSION,
    .name = "mongodb",
    .schemes = hr_mongo_schemes,
    .options = source_options,
    .create = source_create,
    .destroy = source_destroy,
    .plan = hr_mongo_plan,
    .open = hr_mongo_open,
    .next = hr_mongo_next,
    .locate = hr_mongo_locate,
    .close = hr_mongo_close,
    .maximum = hr_mongo_maximum,
};
