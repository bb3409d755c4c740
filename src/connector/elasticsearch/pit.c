/* The points in time of a job. They belong to the process that leads it; workers only use them. */
#include "connector/elasticsearch/source.h"

static hr_status hold(hr_search_source *source, const char *id, hr_error *err)
{
    if (!source->held)
        source->held = json_object();
    return json_object_set_new(source->held, id, json_string(id)) ? hr_no_memory(err) : HR_OK;
}

hr_status hr_search_pit_open(hr_search_source *source, const char *index, const char **id,
                             hr_error *err)
{
    hr_buf name = {0};
    json_t *reply = NULL;
    hr_percent_encode(&name, index);
    hr_status rc = hr_buf_status(&name, err);
    if (rc == HR_OK)
        rc = hr_search_call(
            &source->client, "POST", NULL, &reply, err, "/%s/%skeep_alive=%s", hr_buf_string(&name),
            source->opensearch ? "_search/point_in_time?allow_partial_pit_creation=false&"
                               : "_pit?",
            source->keep_alive);
    const char *given = hr_json_text(reply, source->opensearch ? "pit_id" : "id");
    if (rc == HR_OK)
        rc = given ? hold(source, given, err)
                   : hr_fail(err, HR_IO, "%s: the server gave no point in time; use paging=scroll",
                             source->client.address.place);
    const json_t *shards = json_object_get(reply, "_shards");
    if (rc == HR_OK && hr_json_integer(shards, "successful") != hr_json_integer(shards, "total"))
        rc = hr_fail(err, HR_UNAVAILABLE,
                     "%s: a shard of %s is missing from the point in time; check the cluster's "
                     "health",
                     source->client.address.place, index);
    if (rc == HR_OK)
        *id = hr_json_text(source->held, given);
    json_decref(reply);
    hr_buf_free(&name);
    return rc;
}

/* Takes over `body`. False when the server cannot be reached; what it answers does not matter. */
static bool tell(hr_search_source *source, hr_search_request request, json_t *body)
{
    hr_error err;
    hr_buf text = {0};
    hr_search_reply reply = {0};
    hr_status rc = hr_json_dump_new(&text, body, &err);
    request.body = hr_buf_bytes(&text);
    if (rc == HR_OK)
        rc = hr_search_send(&source->client, &request, &reply, &err);
    hr_buf_free(&reply.body);
    hr_buf_free(&text);
    return rc == HR_OK;
}

void hr_search_pit_close_all(hr_search_source *source)
{
    hr_search_request request = {.method = "DELETE",
                                 .path = source->opensearch ? "/_search/point_in_time" : "/_pit",
                                 .tidying = true};
    for (void *at = json_object_iter(source->held); at;
         at = json_object_iter_next(source->held, at))
        if (!tell(source, request,
                  json_pack(source->opensearch ? "{s:[s]}" : "{s:s}",
                            source->opensearch ? "pit_id" : "id", json_object_iter_key(at))))
            return;
}

/* A search for no hits renews every shard, also those whose splits still wait their turn. */
void hr_search_keep_alive(void *self)
{
    hr_search_source *source = self;
    double now = hr_seconds();
    if (now - source->kept_at < source->keep_seconds / 4)
        return;
    for (void *at = json_object_iter(source->held); at;
         at = json_object_iter_next(source->held, at))
        if (!tell(source, (hr_search_request){.method = "POST", .path = "/_search"},
                  json_pack("{s:{s:s, s:s}, s:i, s:b}", "pit", "id", json_object_iter_key(at),
                            "keep_alive", source->keep_alive, "size", 0, "track_total_hits", 0)))
            return;
    source->kept_at = now;
}

hr_status hr_search_inherit(void *self, hr_bytes split, hr_error *err)
{
    hr_search_source *source = self;
    json_t *parsed = NULL;
    hr_status rc = hr_json_load(&parsed, split, "the split", err);
    const json_t *parts = json_object_get(parsed, "parts");
    for (size_t i = 0; rc == HR_OK && i < json_array_size(parts); i++) {
        hr_search_part part;
        rc = hr_search_part_unpack(&part, json_array_get(parts, i), err);
        source->opensearch = part.opensearch;
        if (rc == HR_OK && part.pit)
            rc = hold(source, part.pit, err);
    }
    json_decref(parsed);
    return rc;
}
