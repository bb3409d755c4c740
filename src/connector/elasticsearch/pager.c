/* Asks for one page of a part, and accepts it only if it is whole. */
#include "connector/elasticsearch/source.h"

#include <inttypes.h>

#include "codec/writer.h"

#define NO_PARTIAL_RESULTS "allow_partial_search_results=false"

hr_status hr_search_pager_init(hr_search_pager *pager, hr_search_source *source,
                               const hr_search_mapping *mapping, unsigned meta, hr_error *err)
{
    *pager = (hr_search_pager){
        .source = source, .meta = meta, .needs_source = !mapping->closed || mapping->n_fields};
    return hr_search_hits_new(&pager->hits, mapping, meta, err);
}

void hr_search_pager_clear(hr_search_pager *pager)
{
    hr_search_hits_free(pager->hits);
    hr_buf_free(&pager->cursor);
    hr_buf_free(&pager->after);
    hr_buf_free(&pager->path);
    hr_buf_free(&pager->body);
    hr_buf_free(&pager->reply.body);
}

static void put(hr_buf *out, const hr_buf *text)
{
    hr_buf_put(out, text->data, text->size);
}

/* The filters do not score, so `_score` is that of the user's query. */
static hr_status write_query(hr_buf *body, const char *query, const hr_search_part *part,
                             hr_error *err)
{
    bool filtered = part->alias_filter || part->pushed;
    hr_buf_text(body, filtered ? ",\"query\":{\"bool\":{\"must\":" : ",\"query\":");
    hr_buf_text(body, query ? query : "{\"match_all\":{}}");
    if (!filtered)
        return HR_OK;
    hr_buf_text(body, ",\"filter\":");
    HR_TRY(hr_json_dump_new(body, json_pack("[O*O*]", part->alias_filter, part->pushed), err));
    hr_buf_text(body, "}}");
    return HR_OK;
}

/* `_source` is never filtered: the server would parse it and print its numbers anew. */
static void write_fields(hr_search_pager *pager, const hr_search_part *part)
{
    hr_buf *body = &pager->body;
    if (!pager->needs_source)
        hr_buf_text(body, ",\"_source\":false");
    else if (part->hides_vectors)
        hr_buf_text(body, ",\"_source\":{\"exclude_vectors\":false}");
    if (pager->meta & HR_SEARCH_META_VERSION)
        hr_buf_text(body, ",\"version\":true");
    if (pager->meta & (HR_SEARCH_META_SEQ_NO | HR_SEARCH_META_PRIMARY_TERM))
        hr_buf_text(body, ",\"seq_no_primary_term\":true");
    if (pager->meta & HR_SEARCH_META_SCORE && pager->source->query)
        hr_buf_text(body, ",\"track_scores\":true");
}

/* With as many slices as shards, a slice is a shard; with a multiple, it is a piece of one. */
static void write_position(hr_search_pager *pager, const hr_search_part *part)
{
    hr_buf *body = &pager->body;
    hr_buf_text(body, ",\"pit\":{\"id\":");
    if (pager->cursor.size)
        put(body, &pager->cursor);
    else
        hr_write_json_string(body, hr_text_bytes(part->pit));
    hr_buf_printf(body, ",\"keep_alive\":\"%s\"}", pager->source->keep_alive);
    /* By default OpenSearch would hash every `_id` of the shard, for each page. */
    if (part->shards * part->pieces > 1)
        hr_buf_printf(body, ",\"slice\":{%s\"id\":%lld,\"max\":%lld}",
                      part->opensearch && part->pieces > 1 ? "\"field\":\"_seq_no\"," : "",
                      part->piece * part->shards + part->shard, part->pieces * part->shards);
    if (pager->after.size) {
        hr_buf_text(body, ",\"search_after\":");
        put(body, &pager->after);
    } else if (part->first > 0) {
        hr_buf_printf(body, ",\"search_after\":[%lld]", part->first - 1);
    }
}

static hr_status write_search(hr_search_pager *pager, const hr_search_part *part, hr_search_ask ask,
                              int64_t size, hr_error *err)
{
    hr_buf *path = &pager->path, *body = &pager->body;
    /* Elasticsearch adds _shard_doc in any case; before `_doc` it would rescan every match. */
    hr_buf_printf(body, "{\"size\":%" PRId64 ",\"track_total_hits\":%s,\"sort\":[\"_doc\"%s]", size,
                  ask == HR_ASK_COUNT || !part->pit ? "true" : "false",
                  part->pit && !part->opensearch ? ",\"_shard_doc\"" : "");
    if (part->pit) {
        hr_buf_text(path, "/_search?" NO_PARTIAL_RESULTS);
        write_position(pager, part);
    } else {
        hr_buf_byte(path, '/');
        hr_percent_encode(path, part->index);
        hr_buf_printf(path, "/_search?" NO_PARTIAL_RESULTS "&preference=_shards:%lld", part->shard);
        if (ask == HR_ASK_PAGE)
            hr_buf_printf(path, "&scroll=%s", pager->source->keep_alive);
    }
    write_fields(pager, part);
    return write_query(body, pager->source->query, part, err);
}

static bool is_scrolling(const hr_search_pager *pager, const hr_search_part *part)
{
    return !part->pit && pager->cursor.size;
}

static void write_scroll_id(hr_search_pager *pager)
{
    hr_buf_text(&pager->path, "/_search/scroll");
    hr_buf_text(&pager->body, "{\"scroll_id\":");
    put(&pager->body, &pager->cursor);
}

static hr_status send_body(hr_search_pager *pager, hr_search_request request, hr_error *err)
{
    hr_buf_byte(&pager->body, '}');
    request.path = hr_buf_string(&pager->path);
    request.body = hr_buf_bytes(&pager->body);
    HR_TRY(hr_buf_status(&pager->path, err));
    HR_TRY(hr_buf_status(&pager->body, err));
    return hr_search_send(&pager->source->client, &request, &pager->reply, err);
}

static hr_status check_page(const hr_search_pager *pager, const hr_search_part *part,
                            const hr_search_page *page, hr_error *err)
{
    const char *place = pager->source->client.address.place;
    if (page->shards < 1 || page->successful != page->shards || page->failed > 0)
        return hr_fail(err, HR_UNAVAILABLE,
                       "%s: only %" PRId64 " of %" PRId64
                       " shards of %s answered; check the cluster's health. %.*s",
                       place, HR_MAX(page->successful, 0), HR_MAX(page->shards, 1), part->index,
                       (int)HR_MIN(page->failures.size, 500),
                       page->failures.size ? (const char *)page->failures.data : "");
    if (page->timed_out)
        return hr_fail(err, HR_UNAVAILABLE,
                       "%s: a search of %s timed out on the server; lower chunk_size, or raise "
                       "search.default_search_timeout",
                       place, part->index);
    return HR_OK;
}

static hr_status fetch(hr_search_pager *pager, const hr_search_part *part, hr_buf *lines,
                       hr_search_page *page, hr_error *err)
{
    const hr_search_client *client = &pager->source->client;
    HR_TRY(send_body(
        pager, (hr_search_request){.method = "POST", .once = is_scrolling(pager, part)}, err));
    if (part->pit && pager->reply.status == 404)
        return hr_fail(err, HR_IO,
                       "%s: the point in time of %s has expired, or its shard is gone; start the "
                       "job afresh, with a longer keep_alive if it was paused",
                       client->address.place, part->index);
    HR_TRY(hr_search_check(client, &pager->reply, err));
    if (hr_search_hits_read(pager->hits, hr_buf_bytes(&pager->reply.body), lines, page, err))
        return hr_error_at(err, "%s", client->address.place);
    return check_page(pager, part, page, err);
}

static void keep(hr_buf *kept, hr_bytes text)
{
    if (text.size) {
        kept->size = 0;
        hr_buf_put(kept, text.data, text.size);
    }
}

hr_status hr_search_pager_next(hr_search_pager *pager, const hr_search_part *part,
                               hr_search_ask ask, int64_t size, hr_buf *lines, hr_search_page *page,
                               hr_error *err)
{
    bool scrolling = is_scrolling(pager, part);
    pager->path.size = pager->body.size = lines->size = 0;
    if (scrolling) {
        write_scroll_id(pager);
        hr_buf_printf(&pager->body, ",\"scroll\":\"%s\"", pager->source->keep_alive);
    } else {
        HR_TRY(write_search(pager, part, ask, size, err));
    }
    hr_status rc = fetch(pager, part, lines, page, err);
    /* The server may have moved on, and asking again would skip the page. */
    if (scrolling && (rc == HR_UNAVAILABLE || rc == HR_NOT_FOUND))
        return hr_fail(err, HR_INTERRUPTED, "%.900s (a scroll cannot go on after a lost page)",
                       err->message);
    HR_TRY(rc);
    if (page->hits &&
        !(part->pit ? page->last_sort.size : ask == HR_ASK_COUNT || page->cursor.size))
        return hr_fail(err, HR_IO, "%s: a reply does not say where the next page starts",
                       pager->source->client.address.place);
    keep(&pager->cursor, page->cursor);
    keep(&pager->after, page->last_sort);
    HR_TRY(hr_buf_status(&pager->cursor, err));
    return hr_buf_status(&pager->after, err);
}

void hr_search_pager_leave(hr_search_pager *pager, const hr_search_part *part)
{
    if (is_scrolling(pager, part)) {
        pager->path.size = pager->body.size = 0;
        write_scroll_id(pager);
        send_body(pager, (hr_search_request){.method = "DELETE", .tidying = true}, &(hr_error){0});
    }
    pager->cursor.size = pager->after.size = 0;
}
