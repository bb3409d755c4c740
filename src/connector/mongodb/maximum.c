/* The greatest value of a field, at which an incremental read ends. */
#include "connector/mongodb/source.h"

#include "codec/bson_read.h"
#include "connector/mongodb/catalog.h"
#include "connector/mongodb/match.h"
#include "plugin/context.h"
#include "plugin/filter.h"

typedef struct search {
    hr_mongo_source *source;
    const hr_scan *scan;
    const hr_filter *at_least;
    const char *path;
    hr_mongo_client *client;
    bool mixed; /* values were found that only the engine can order */
} search;

/* Takes over `ordered`, which says what types to look at. */
static bson_t *ask_for_greatest(const search *self, const bson_t *pipeline, bson_t *ordered)
{
    bson_t *stages = bson_copy(pipeline);
    char *field = bson_strdup_printf("$%s", self->path);
    hr_mongo_add_match(stages, self->scan->filter, HR_MATCH_FLAT);
    if (self->at_least->args[1]->value.kind != HR_VALUE_NULL)
        hr_mongo_add_match(stages, self->at_least, 0);
    bson_t *falling = bson_new();
    BSON_APPEND_INT32(falling, self->path, -1);
    hr_doc_push(stages, hr_doc_wrap("$match", hr_doc_wrap(self->path, ordered)));
    hr_doc_push(stages, hr_doc_wrap("$sort", falling));
    hr_doc_push(stages, BCON_NEW("$match", "{", "$expr", "{", "$not", "[", "{", "$isArray",
                                 BCON_UTF8(field), "}", "]", "}", "}"));
    hr_doc_push(stages, BCON_NEW("$limit", BCON_INT32(1)));
    hr_doc_push(stages, BCON_NEW("$project", "{", "_id", BCON_UTF8(field), "}"));
    bson_t *command = BCON_NEW("aggregate", BCON_UTF8(self->source->pool.address.collection),
                               "pipeline", BCON_ARRAY(stages), "cursor", "{", "}");
    bson_concat(command, self->source->query.options);
    bson_destroy(stages);
    bson_free(field);
    return command;
}

/* `best` is a reply's first document, or empty. */
static hr_value value_of(const bson_t *best)
{
    hr_value value;
    return hr_bson_find((hr_bytes){bson_get_data(best), best->len}, "_id", &value) ? value
                                                                                   : (hr_value){0};
}

static hr_status look(search *self, const bson_t *pipeline, bson_t *types, bson_t **best,
                      hr_error *err)
{
    bson_t reply, found;
    hr_status rc =
        hr_mongo_run_first(self->client, ask_for_greatest(self, pipeline, types), &reply, err);
    hr_doc_child(&reply, "cursor.firstBatch.0", &found);
    hr_value next = value_of(&found), before = value_of(*best);
    unsigned outcome = before.kind == HR_VALUE_NULL ? HR_GREATER : hr_compare(&next, &before);
    self->mixed |= !outcome && next.kind != HR_VALUE_NULL;
    if (outcome == HR_GREATER) {
        bson_destroy(*best);
        *best = bson_copy(&found);
    }
    bson_destroy(&reply);
    return rc;
}

static hr_status find_greatest(search *self, bson_t **best, hr_error *err)
{
    const hr_mongo_query *query = &self->source->query;
    HR_TRY(hr_mongo_take(&self->source->pool, NULL, &self->client, err));
    for (size_t i = 0; i < query->n_pipelines; i++) {
        HR_TRY(look(self, query->pipelines[i],
                    BCON_NEW("$type", "[", "number", "string", "objectId", "date", "]"), best,
                    err));
        /* A schema may make a string later than every date, which the server sorts above it. */
        if (self->at_least->args[0]->given)
            HR_TRY(look(self, query->pipelines[i], BCON_NEW("$type", "string"), best, err));
    }
    return HR_OK;
}

static hr_status write_greatest(search *self, hr_buf *out, hr_error *err)
{
    bson_t *best = bson_new();
    hr_mongo_catalog catalog = {0};
    hr_writer writer = {.out = out};
    hr_status rc = find_greatest(self, &best, err);
    hr_value value = value_of(best);
    bool text = value.kind == HR_VALUE_STRING;
    if (rc == HR_OK && text)
        rc = hr_mongo_describe(self->client, &catalog, err);
    if (rc == HR_OK && !self->mixed &&
        (!text || hr_mongo_has_byte_order(&catalog, self->source->query.options)))
        rc = hr_write_value(&writer, &value, err);
    hr_writer_free(&writer);
    hr_mongo_catalog_clear(&catalog);
    hr_mongo_give_back(self->client);
    self->client = NULL;
    bson_destroy(best);
    return rc;
}

hr_status hr_mongo_maximum(void *self, const hr_scan *scan, const hr_filter *at_least, hr_buf *out,
                           hr_error *err)
{
    hr_mongo_source *source = self;
    char *path = hr_mongo_path(at_least->args[0]);
    search asked = {.source = source, .scan = scan, .at_least = at_least, .path = path};
    hr_status rc = HR_OK;
    for (int failures = 0; path && rc == HR_OK;) {
        rc = write_greatest(&asked, out, err);
        if (rc != HR_UNAVAILABLE || !source->pool.reached)
            break;
        rc = hr_retry(source->pool.context, &failures, err);
    }
    bson_free(path);
    return rc;
}
