#include "connector/elasticsearch/results.h"

#include "codec/json_read.h"

#define IS(key, name) hr_bytes_equal(key, (hr_bytes){(const uint8_t *)(name), sizeof(name) - 1})

/* From before an object's first member, or after any, to the next one's value. At the end, it
 * returns NULL and sets *end. */
static hr_at next_member(hr_lexer *lexer, hr_at at, bool first, hr_bytes *key, hr_at *end)
{
    if (!at)
        return NULL;
    at = hr_json_space(lexer, at);
    if (*at == '}') {
        *end = at + 1;
        return NULL;
    }
    if (!first && *at++ != ',')
        return NULL;
    at = hr_json_key(lexer, hr_json_space(lexer, at), key);
    return at ? hr_json_space(lexer, at) : NULL;
}

/* A bulk item has its result within one member, which is named for the action. */
static hr_at read_result(hr_lexer *lexer, hr_at at, bool wrapped, hr_search_result *out)
{
    if (*at++ != '{')
        return NULL;
    hr_at end = NULL;
    hr_bytes key;
    for (bool first = true; (at = next_member(lexer, at, first, &key, &end)); first = false) {
        if (wrapped) {
            at = read_result(lexer, at, false, out);
            continue;
        }
        hr_bytes other, status = {0};
        hr_bytes *value = IS(key, "status")    ? &status
                          : IS(key, "result")  ? &out->result
                          : IS(key, "error")   ? &out->error
                          : IS(key, "_index")  ? &out->index
                          : IS(key, "_source") ? &out->source
                                               : &other;
        hr_at start = at;
        if (!(at = hr_json_transcode(lexer, at, NULL, 1)))
            return NULL;
        *value = (hr_bytes){start, (size_t)(at - start)};
        if (status.size && !hr_parse_int64(status, &out->status))
            return NULL;
    }
    return end && end < lexer->end ? end : NULL;
}

static hr_at read_results(hr_lexer *lexer, hr_at at, bool wrapped, hr_search_result *out,
                          size_t count)
{
    for (size_t i = 0; i < count; i++) {
        out[i] = (hr_search_result){0};
        if (*at != (i ? ',' : '[') ||
            !(at = read_result(lexer, hr_json_space(lexer, at + 1), wrapped, &out[i])))
            return NULL;
        at = hr_json_space(lexer, at);
    }
    return *at == ']' ? at + 1 : NULL;
}

bool hr_search_results_read(hr_bytes reply, hr_search_result *out, size_t count)
{
    while (reply.size && reply.data[reply.size - 1] <= ' ')
        reply.size--;
    if (!reply.size || reply.data[0] != '{' || reply.data[reply.size - 1] != '}')
        return false;
    hr_error ignored;
    hr_lexer lexer = {.end = reply.data + reply.size, .err = &ignored};
    hr_at at = reply.data + 1, end = NULL;
    hr_bytes key;
    bool found = false;
    for (bool first = true; (at = next_member(&lexer, at, first, &key, &end)); first = false) {
        bool items = IS(key, "items"), ours = items || IS(key, "docs");
        at = ours ? read_results(&lexer, at, items, out, count)
                  : hr_json_transcode(&lexer, at, NULL, 1);
        found |= ours;
    }
    hr_lexer_free(&lexer);
    return found && end == reply.data + reply.size;
}
