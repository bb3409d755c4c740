/* Finds the shards behind a name. Each index gets a point in time of its own, so that a page costs
 * the other indices nothing. */
#include "connector/elasticsearch/source.h"

#define SHARDS "index.number_of_shards"
#define WINDOW "index.max_result_window"
#define HIDES_VECTORS "index.mapping.exclude_source_vectors"

/* Elasticsearch has had a point in time since 7.10, but slices of one only since 7.15. */
static bool has_sliced_pit(hr_search_server server)
{
    int version = server.major * 100 + server.minor;
    return version == 0 || version >= (server.opensearch ? 204 : 715);
}

static const char *setting(const json_t *index, const char *name, const char *fallback)
{
    const char *value = hr_json_text(json_object_get(index, "settings"), name);
    if (!value)
        value = hr_json_text(json_object_get(index, "defaults"), name);
    return value ? value : fallback;
}

/* A shard with no working copy is listed as an empty group. */
static hr_status ask_layout(hr_search_client *client, const char *name, json_t **layout,
                            hr_error *err)
{
    for (int failures = 0;;) {
        HR_TRY(hr_search_call(client, "GET", NULL, layout, err,
                              "/%s/_search_shards?ignore_unavailable=false", name));
        const json_t *groups = json_object_get(*layout, "shards");
        size_t missing = 0;
        for (size_t i = 0; i < json_array_size(groups); i++)
            missing += !hr_json_text(json_array_get(json_array_get(groups, i), 0), "index");
        if (!json_is_array(groups))
            return hr_fail(err, HR_IO, "%s: the server does not list its shards; check the address",
                           client->address.place);
        if (!missing)
            return HR_OK;
        hr_fail(err, HR_UNAVAILABLE,
                "%s: %zu of %zu shards have no working copy; check the cluster's health",
                client->address.place, missing, json_array_size(groups));
        json_decref(*layout);
        *layout = NULL;
        HR_TRY(hr_retry(client->context, &failures, err));
    }
}

static int order_parts(const void *left, const void *right)
{
    const hr_search_part *a = left, *b = right;
    int order = strcmp(a->index, b->index);
    return order ? order : (a->shard > b->shard) - (a->shard < b->shard);
}

static hr_status list_parts(hr_search_shards *out, const hr_search_source *source,
                            const json_t *settings, hr_error *err)
{
    const json_t *groups = json_object_get(out->layout, "shards");
    const json_t *indices = json_object_get(out->layout, "indices");
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *copy = json_array_get(json_array_get(groups, i), 0);
        const char *index = hr_json_text(copy, "index");
        const json_t *own = json_object_get(settings, index);
        hr_search_part *part = HR_PUSH(out->parts, out->count);
        if (!part)
            return hr_no_memory(err);
        *part = (hr_search_part){
            .index = index,
            .alias_filter = json_object_get(json_object_get(indices, index), "filter"),
            .opensearch = source->opensearch,
            .hides_vectors = strcmp(setting(own, HIDES_VECTORS, ""), "true") == 0,
            .shard = hr_json_integer(copy, "shard"),
            .shards = strtoll(setting(own, SHARDS, "0"), NULL, 10),
            .pieces = 1,
            .first = -1,
            .window = strtoll(setting(own, WINDOW, "10000"), NULL, 10),
        };
        if (part->shard >= part->shards)
            return hr_fail(err, HR_UNAVAILABLE,
                           "%s: the index %s changed while the read was planned; run the job again",
                           source->client.address.place, index);
    }
    if (out->count)
        qsort(out->parts, out->count, sizeof *out->parts, order_parts);
    return HR_OK;
}

/* A user may have rights to an alias and none to its index. If the alias stands for one whole
 * index, its point in time has the same shards. */
static hr_status open_pit(const hr_search_shards *shards, hr_search_source *source,
                          hr_search_part *part, hr_error *err)
{
    hr_status rc = hr_search_pit_open(source, part->index, &part->pit, err);
    bool whole = json_object_size(json_object_get(shards->layout, "indices")) == 1 &&
                 part->shards == (json_int_t)shards->count;
    return rc == HR_DENIED && whole
               ? hr_search_pit_open(source, source->client.address.index, &part->pit, err)
               : rc;
}

static hr_status open_pits(hr_search_shards *shards, hr_search_source *source, hr_error *err)
{
    for (hr_search_part *part = shards->parts; part < shards->parts + shards->count; part++) {
        if (part > shards->parts && strcmp(part->index, part[-1].index) == 0)
            part->pit = part[-1].pit;
        else
            HR_TRY(open_pit(shards, source, part, err));
    }
    return HR_OK;
}

hr_status hr_search_shards_open(hr_search_shards *out, hr_search_source *source, const char *name,
                                hr_error *err)
{
    hr_search_client *client = &source->client;
    hr_search_server server;
    HR_TRY(hr_search_identify(client, &server, err));
    source->opensearch = server.opensearch;
    out->scrolls =
        !has_sliced_pit(server) || strcmp(hr_option_text(client->options, "paging"), "scroll") == 0;
    HR_TRY(ask_layout(client, name, &out->layout, err));
    json_t *settings = NULL;
    hr_status rc = hr_search_call(client, "GET", NULL, &settings, err,
                                  "/%s/_settings/" SHARDS "," WINDOW "," HIDES_VECTORS
                                  "?flat_settings=true&include_defaults=%s",
                                  name, server.opensearch ? "false" : "true");
    if (rc == HR_OK)
        rc = list_parts(out, source, settings, err);
    json_decref(settings);
    source->kept_at = hr_seconds();
    return rc == HR_OK && !out->scrolls ? open_pits(out, source, err) : rc;
}

void hr_search_shards_clear(hr_search_shards *shards)
{
    free(shards->parts);
    json_decref(shards->layout);
}
