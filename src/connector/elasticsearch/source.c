#include "connector/elasticsearch/source.h"

#include "connector/elasticsearch/elasticsearch.h"

/* The engine calls keep_alive about once a second. */
#define SHORTEST_KEEP_SECONDS 2

static const hr_option source_options[] = {
    HR_SEARCH_ADDRESS_OPTIONS,
    {.name = "query", .help = "a query as JSON, such as {\"match\": {\"text\": \"red\"}}"},
    {.name = "source_fields",
     .kind = HR_OPTION_NAMES,
     .help = "the paths in _source to read, where * is any text"},
    {.name = "meta_fields",
     .kind = HR_OPTION_NAMES,
     .help = "by default _index, _id, _routing and, with a query, _score"},
    {.name = "keep_alive", .fallback = "5m", .help = "how long the server keeps an unused read"},
    {.name = "chunk_size", .kind = HR_OPTION_INTEGER, .help = "the most documents in a page"},
    {.name = "paging",
     .choices = "auto|scroll",
     .fallback = "auto",
     .help = "auto uses a point in time where the server has one"},
    {0},
};

static hr_status check_query(const char *query, hr_error *err)
{
    json_error_t fault = {.text = "it is an array"};
    json_t *parsed = json_loads(query, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &fault);
    bool object = json_is_object(parsed), wrapped = json_object_get(parsed, "query");
    json_decref(parsed);
    if (wrapped)
        return hr_fail(err, HR_USAGE,
                       "\"query\" holds a whole search; give only what is under its key \"query\"");
    if (object)
        return HR_OK;
    return hr_fail(err, HR_USAGE,
                   "\"query\" must be one JSON object, such as {\"match_all\": {}}: %s",
                   parsed ? "it is an array" : fault.text);
}

static hr_status read_keep_alive(hr_search_source *source, hr_error *err)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"ms", 0.001}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    const char *text = source->keep_alive;
    size_t digits = strspn(text, "0123456789");
    for (size_t i = 0; i < HR_COUNT(units); i++)
        if (strcmp(text + digits, units[i].name) == 0)
            source->keep_seconds = (double)strtoll(text, NULL, 10) * units[i].seconds;
    if (source->keep_seconds >= SHORTEST_KEEP_SECONDS)
        return HR_OK;
    return hr_fail(err, HR_USAGE,
                   "\"keep_alive\" is \"%.40s\"; give a time of %ds or more, such as 30s, 5m or 1h",
                   text, SHORTEST_KEEP_SECONDS);
}

static hr_status read_meta_fields(hr_search_source *source, const json_t *names, hr_error *err)
{
    if (!names)
        source->meta = HR_SEARCH_META_INDEX | HR_SEARCH_META_ID | HR_SEARCH_META_ROUTING |
                       (source->query ? HR_SEARCH_META_SCORE : 0);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        unsigned bit = 0;
        HR_TRY(hr_search_meta_parse(&bit, &name, 1, err));
        source->meta |= bit;
    }
    return HR_OK;
}

static hr_status read_options(hr_search_source *source, const hr_options *options, hr_error *err)
{
    source->query = hr_option_text(options, "query");
    source->keep_alive = hr_option_text(options, "keep_alive");
    source->chunk_size = hr_option_integer(options, "chunk_size");
    if (source->chunk_size == 0)
        return hr_fail(err, HR_USAGE, "\"chunk_size\" must be at least 1");
    if (source->chunk_size < 0)
        source->chunk_size = HR_SEARCH_WINDOW;
    if (source->query)
        HR_TRY(check_query(source->query, err));
    HR_TRY(read_keep_alive(source, err));
    return read_meta_fields(source, hr_option_json(options, "meta_fields"), err);
}

static void source_destroy(void *self)
{
    hr_search_source *source = self;
    if (source->held && !source->client.context->suspended)
        hr_search_pit_close_all(source);
    json_decref(source->held);
    hr_search_clear(&source->client);
    free(source);
}

static hr_status source_create(void **self, hr_context *context, const hr_options *options,
                               void *user, hr_error *err)
{
    (void)user;
    hr_search_source *source = calloc(1, sizeof *source);
    if (!source)
        return hr_no_memory(err);
    hr_status rc = hr_search_init(&source->client, context, options, err);
    if (rc == HR_OK)
        rc = read_options(source, options, err);
    if (rc == HR_OK)
        *self = source;
    else
        source_destroy(source);
    return rc;
}

const hr_source_ops hr_elasticsearch_source = {
    .version = HR_PLUGIN_VERSION,
    .name = "elasticsearch",
    .schemes = hr_search_schemes,
    .options = source_options,
    .create = source_create,
    .destroy = source_destroy,
    .plan = hr_search_plan,
    .open = hr_search_open,
    .next = hr_search_next,
    .locate = hr_search_locate,
    .close = hr_search_close,
    .keep_alive = hr_search_keep_alive,
    .inherit = hr_search_inherit,
};
