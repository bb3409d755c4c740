#include "connector/elasticsearch/hits.h"

#include "connector/elasticsearch/walk.h"

/* The keys of a hit, sorted as a mapping's fields are. */
enum { ID, INDEX, PRIMARY_TERM, ROUTING, SCORE, SEQ_NO, SOURCE, TYPE, VERSION, SORT, HIT_KEYS };

static const char *const hit_keys[HIT_KEYS] = {"_id",      "_index",  "_primary_term", "_routing",
                                               "_score",   "_seq_no", "_source",       "_type",
                                               "_version", "sort"};

struct hr_search_hits {
    hr_search_walk walk;
    hr_search_node source, hit;
    hr_search_mapping hit_fields;
    bool wanted[HIT_KEYS];
    hr_buf undotted;

    /* Of the reply being read. */
    hr_search_page *page;
    bool has_list, lower_bound;
};

hr_status hr_search_hits_new(hr_search_hits **out, const hr_search_mapping *mapping, unsigned meta,
                             hr_error *err)
{
    hr_search_hits *hits = *out = calloc(1, sizeof *hits);
    bool made = hits != NULL;
    for (size_t i = 0; made && i < HIT_KEYS; i++) {
        made = hr_search_field_add(&hits->hit_fields, hr_text_bytes(hit_keys[i])) != NULL;
        hits->wanted[i] = meta & hr_search_meta_bit(hr_text_bytes(hit_keys[i]));
    }
    if (!made || !hr_search_node_init(&hits->hit, &hits->hit_fields) ||
        !hr_search_node_init(&hits->source, mapping)) {
        hr_search_hits_free(hits);
        *out = NULL;
        return hr_no_memory(err);
    }
    hits->wanted[SOURCE] = !mapping->closed;
    for (size_t i = 0; i < mapping->n_fields; i++)
        hits->wanted[SOURCE] |= !mapping->fields[i].skipped;
    return HR_OK;
}

void hr_search_hits_free(hr_search_hits *hits)
{
    if (!hits)
        return;
    hr_search_node_clear(&hits->source);
    hr_search_node_clear(&hits->hit);
    hr_search_mapping_clear(&hits->hit_fields);
    hr_lexer_free(&hits->walk.lexer);
    hr_buf_free(&hits->walk.scratch);
    hr_buf_free(&hits->walk.members);
    hr_buf_free(&hits->walk.names);
    hr_buf_free(&hits->undotted);
    free(hits);
}

/* Appends the object's members, without its braces. */
static hr_at copy_members(hr_search_hits *hits, hr_at at, bool stop_at_dot)
{
    hr_search_walk *walk = &hits->walk;
    walk->run = at + 1;
    walk->depth = 0;
    walk->stop_at_dot = stop_at_dot;
    walk->met_dot = false;
    if ((at = hr_search_walk_object(walk, &hits->source, at)))
        hr_search_cut(walk, at - 1, at);
    return at;
}

static hr_at copy_undotted(hr_search_hits *hits, hr_at at)
{
    hr_search_walk *walk = &hits->walk;
    hr_buf *text = &hits->undotted;
    text->size = walk->members.size = walk->names.size = 0;
    walk->depth = 0;
    if (!(at = hr_search_undot(walk, hits->source.field, at, text)))
        return NULL;
    hr_buf_byte(text, '}'); /* the last brace, which the walk needs beyond its object */
    if (!hr_buf_reserve(text, HR_BLOCK_PADDING) || text->failed)
        return hr_no_memory(walk->lexer.err), NULL;
    hr_at end = walk->lexer.end;
    walk->lexer.end = text->data + text->size;
    at = copy_members(hits, text->data, false) ? at : NULL;
    walk->lexer.end = end;
    return at;
}

/* Like a meta field, it leaves a comma after what it appends. */
static hr_at copy_source(hr_search_hits *hits, hr_at at)
{
    hr_buf *out = hits->walk.out;
    size_t size = out->size;
    if (*at != '{')
        return hr_json_expected(&hits->walk.lexer, at, "an object as _source");
    hr_at end = copy_members(hits, at, true);
    if (hits->walk.met_dot) {
        out->size = size;
        end = copy_undotted(hits, at);
    }
    while (out->size > size && out->data[out->size - 1] == ' ')
        out->size--;
    if (out->size > size)
        hr_buf_byte(out, ',');
    return end;
}

/* Gives the key's number, or HIT_KEYS. */
HR_INLINE hr_at read_hit_key(hr_search_hits *hits, hr_search_node ***expected, hr_at at,
                             size_t *key)
{
    hr_search_node *node = **expected;
    hr_bytes name;
    if (hr_search_is_key(&hits->walk, node, at))
        at = hr_search_gap(&hits->walk, at + node->key_size);
    else if ((at = hr_search_key(&hits->walk, at, &name)))
        node = hr_search_node_child(&hits->hit, name);
    *key = node ? (size_t)(node - hits->hit.children) : HIT_KEYS;
    if (node) {
        **expected = node;
        *expected = &node->next;
    }
    return at;
}

static void copy_meta(hr_search_hits *hits, size_t key, hr_bytes value)
{
    const hr_search_node *node = &hits->hit.children[key];
    hr_buf *out = hits->walk.out;
    if (*value.data == 'n' || (*value.data | 0x20) == '{' ||
        !hr_buf_reserve(out, sizeof node->key + value.size + 1))
        return;
    memcpy(out->data + out->size, node->key, sizeof node->key); /* which holds the longest */
    out->size += node->key_size;
    memcpy(out->data + out->size, value.data, value.size);
    out->size += value.size;
    out->data[out->size++] = ',';
}

static hr_at read_hit(hr_search_hits *hits, hr_at at)
{
    hr_search_walk *walk = &hits->walk;
    hr_search_node **expected = &hits->hit.first;
    hr_buf *out = walk->out;
    bool done, complete = !hits->wanted[SOURCE];
    walk->index = hits->page->last_sort = (hr_bytes){at, 0};
    hr_buf_byte(out, '{');
    for (bool first = true; (at = hr_search_step(walk, at, '{', first, &done)) && !done;
         first = false) {
        size_t key;
        hr_at start = read_hit_key(hits, &expected, at, &key);
        if (!start)
            return NULL;
        bool source = key == SOURCE && !complete;
        complete |= source;
        if (!(at = source ? copy_source(hits, start) : hr_search_skip(walk, start)))
            return NULL;
        hr_bytes value = {start, (size_t)(at - start)};
        if (key == INDEX && *start == '"')
            walk->index = (hr_bytes){start + 1, value.size - 2};
        if (key == SORT)
            hits->page->last_sort = value;
        else if (key < HIT_KEYS && key != SOURCE && hits->wanted[key])
            copy_meta(hits, key, value);
    }
    if (at && !complete) {
        hr_fail(walk->lexer.err, HR_DATA,
                "a document of '%.*s' came with no _source, which its mapping may disable; give "
                "an empty source_fields to read only meta fields",
                (int)HR_MIN(walk->index.size, 255), walk->index.data);
        return NULL;
    }
    out->size -= out->size && out->data[out->size - 1] == ',';
    hr_buf_text(out, "}\n");
    hits->page->hits++;
    return at;
}

static hr_at read_hit_list(hr_search_hits *hits, hr_at at)
{
    bool done;
    for (bool first = true; (at = hr_search_step(&hits->walk, at, '[', first, &done)) && !done;
         first = false)
        if (!(at = read_hit(hits, at)))
            break;
    return at;
}

/* Reads the value of one key of the envelope. */
typedef hr_at member_fn(hr_search_hits *hits, hr_bytes key, hr_at at);

static hr_at read_member(hr_search_hits *hits, hr_at at, member_fn *read)
{
    hr_bytes key;
    return (at = hr_search_key(&hits->walk, at, &key)) ? read(hits, key, at) : NULL;
}

static hr_at read_object(hr_search_hits *hits, hr_at at, member_fn *read)
{
    bool done;
    for (bool first = true; (at = hr_search_step(&hits->walk, at, '{', first, &done)) && !done;
         first = false)
        if (!(at = read_member(hits, at, read)))
            break;
    return at;
}

static hr_at read_text(hr_search_hits *hits, hr_at at, hr_bytes *out)
{
    hr_at end = hr_search_skip(&hits->walk, at);
    *out = (hr_bytes){at, end && *at != 'n' ? (size_t)(end - at) : 0};
    return end;
}

static hr_at read_count(hr_search_hits *hits, hr_at at, int64_t *out)
{
    hr_at end = hr_search_token_end(at);
    return hr_parse_int64((hr_bytes){at, (size_t)(end - at)}, out)
               ? end
               : hr_json_expected(&hits->walk.lexer, at, "a count");
}

static bool is(hr_bytes key, const char *name)
{
    return hr_bytes_equal(key, hr_text_bytes(name));
}

static hr_at read_shards(hr_search_hits *hits, hr_bytes key, hr_at at)
{
    hr_search_page *page = hits->page;
    int64_t *count = is(key, "total")        ? &page->shards
                     : is(key, "successful") ? &page->successful
                     : is(key, "skipped")    ? &page->skipped
                     : is(key, "failed")     ? &page->failed
                                             : NULL;
    if (count)
        return read_count(hits, at, count);
    return is(key, "failures") ? read_text(hits, at, &page->failures)
                               : hr_search_skip(&hits->walk, at);
}

static hr_at read_total(hr_search_hits *hits, hr_bytes key, hr_at at)
{
    if (is(key, "value"))
        return read_count(hits, at, &hits->page->total);
    if (is(key, "relation"))
        hits->lower_bound = memcmp(at, "\"eq\"", 4) != 0;
    return hr_search_skip(&hits->walk, at);
}

static hr_at read_results(hr_search_hits *hits, hr_bytes key, hr_at at)
{
    if (is(key, "hits")) {
        hits->has_list = true;
        return read_hit_list(hits, at);
    }
    if (!is(key, "total") || *at == 'n')
        return hr_search_skip(&hits->walk, at);
    return *at == '{' ? read_object(hits, at, read_total)
                      : read_count(hits, at, &hits->page->total);
}

static hr_at read_envelope(hr_search_hits *hits, hr_bytes key, hr_at at)
{
    if (is(key, "hits"))
        return read_object(hits, at, read_results);
    if (is(key, "_shards"))
        return read_object(hits, at, read_shards);
    if (is(key, "pit_id") || is(key, "_scroll_id"))
        return read_text(hits, at, &hits->page->cursor);
    hits->page->timed_out |= is(key, "timed_out") && *at == 't';
    hits->page->terminated_early |= is(key, "terminated_early") && *at == 't';
    return hr_search_skip(&hits->walk, at);
}

/* The outermost object, which alone ends at the text's last brace. */
static hr_at read_reply(hr_search_hits *hits, hr_at at)
{
    hr_search_walk *walk = &hits->walk;
    do {
        if (!(at = read_member(hits, hr_search_gap(walk, at + 1), read_envelope)))
            return NULL;
        at = hr_search_gap(walk, at);
    } while (*at == ',');
    return at + 1 == walk->lexer.end ? at : hr_json_expected(&walk->lexer, at, "the reply's end");
}

hr_status hr_search_hits_read(hr_search_hits *hits, hr_bytes reply, hr_buf *lines,
                              hr_search_page *page, hr_error *err)
{
    *page =
        (hr_search_page){.shards = -1, .successful = -1, .skipped = -1, .failed = -1, .total = -1};
    reply = hr_search_trim(reply);
    if (reply.size < 2 || reply.data[0] != '{' || reply.data[reply.size - 1] != '}')
        return hr_fail(err, HR_DATA, "the reply to a search is not a whole JSON object");
    size_t size = lines->size;
    if (!hr_buf_reserve(lines, reply.size + HR_BLOCK_PADDING))
        return hr_no_memory(err);
    hr_search_walk *walk = &hits->walk;
    walk->lexer.end = reply.data + reply.size;
    walk->lexer.err = err;
    walk->out = lines;
    walk->depth = 0;
    hits->page = page;
    hits->has_list = hits->lower_bound = false;

    hr_status rc = read_reply(hits, reply.data) ? HR_OK : err->status;
    if (rc == HR_OK && !hits->has_list)
        rc = hr_fail(err, HR_DATA, "the reply to a search has no list of hits");
    hr_buf_reserve(lines, HR_BLOCK_PADDING);
    rc = rc == HR_OK ? hr_buf_status(lines, err) : rc;
    page->total = hits->lower_bound ? -1 : page->total;
    if (rc != HR_OK)
        lines->size = size;
    return rc;
}
