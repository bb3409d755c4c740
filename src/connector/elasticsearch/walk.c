#include "connector/elasticsearch/walk.h"

static void learn_key(hr_search_node *node)
{
    const hr_search_field *field = node->field;
    uint8_t text[sizeof node->key] = {'"'}, mask[sizeof node->key] = {0};
    /* A name that may need an escape is looked up each time. */
    for (size_t i = 0; i < field->name_size; i++)
        if (hr_is_special((uint8_t)field->name[i]) || field->name[0] == '$')
            return;
    node->key_size = field->name_size + 3;
    for (size_t i = 0; i < field->name_size + 2 && i + 1 < sizeof text; i++)
        text[i + 1] =
            (uint8_t)(i < field->name_size ? field->name[i] : "\":"[i - field->name_size]);
    memset(mask, 0xFF, HR_MIN(node->key_size, sizeof mask));
    memcpy(node->key, text, sizeof text);
    memcpy(node->key_mask, mask, sizeof mask);
}

static bool compile_dates(hr_search_node *node)
{
    const char *index;
    json_t *format;
    json_object_foreach (node->field->formats, index, format) {
        struct hr_search_index_dates *own = HR_PUSH(node->index_dates, node->n_index_dates);
        if (!own || !(own->dates = hr_search_dates_new(hr_search_field_format(node->field, index))))
            return false;
        own->index = index;
    }
    return (node->dates = hr_search_dates_new(hr_search_field_format(node->field, NULL))) != NULL;
}

bool hr_search_node_init(hr_search_node *node, const hr_search_field *field)
{
    node->field = field;
    node->kind = field->kind;
    learn_key(node);
    if (field->n_fields && !(node->children = calloc(field->n_fields, sizeof *node)))
        return false;
    for (size_t i = 0; i < field->n_fields; i++)
        if (!hr_search_node_init(&node->children[i], &field->fields[i]))
            return false;
    return field->kind != HR_SEARCH_DATE || compile_dates(node);
}

void hr_search_node_clear(hr_search_node *node)
{
    for (size_t i = 0; node->children && i < node->field->n_fields; i++)
        hr_search_node_clear(&node->children[i]);
    free(node->children);
    for (size_t i = 0; i < node->n_index_dates; i++)
        hr_search_dates_free(node->index_dates[i].dates);
    free(node->index_dates);
    hr_search_dates_free(node->dates);
}

hr_search_node *hr_search_node_child(const hr_search_node *object, hr_bytes name)
{
    const hr_search_field *field = hr_search_field_child(object->field, name);
    return field ? &object->children[field - object->field->fields] : NULL;
}

const hr_search_field *hr_search_dotted_head(const hr_search_field *object, hr_bytes name)
{
    hr_at dot = name.size ? memchr(name.data, '.', name.size - 1) : NULL;
    const hr_search_field *head =
        dot ? hr_search_field_child(object, (hr_bytes){name.data, (size_t)(dot - name.data)})
            : NULL;
    bool has_keys = head && (head->kind == HR_SEARCH_OBJECT || head->kind == HR_SEARCH_JSON ||
                             head->kind == HR_SEARCH_POINT);
    return has_keys && !head->skipped ? head : NULL;
}

hr_at hr_search_long_gap(const hr_search_walk *walk, hr_at at)
{
    for (;;) {
        while (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r')
            at++;
        if (at[0] != '/' || (at[1] != '*' && at[1] != '/'))
            return at;
        hr_at last = walk->lexer.end - 1, close = at + 2;
        while (close < last && (at[1] == '*' ? close[0] != '*' || close[1] != '/'
                                             : *close != '\n' && *close != '\r'))
            close++;
        if (close >= last)
            return at;
        at = close + (at[1] == '*' ? 2 : 1);
    }
}

/* A gap that is being copied: it may hold no line break and no comment. */
HR_INLINE hr_at close_gap(hr_search_walk *walk, hr_at at)
{
    at += *at == ' ';
    if (HR_LIKELY(*at > ' ' && *at != '/'))
        return at;
    hr_at end = hr_search_long_gap(walk, at);
    hr_search_cut(walk, at, end);
    return end;
}

static hr_at read_key(hr_search_walk *walk, hr_at at, hr_bytes *name)
{
    if (*at != '"')
        return hr_json_expected(&walk->lexer, at, "a key in double quotes");
    hr_value key;
    at = hr_json_scalar(&walk->lexer, at, &key);
    *name = key.bytes;
    return at;
}

hr_at hr_search_key(hr_search_walk *walk, hr_at at, hr_bytes *name)
{
    if (!(at = read_key(walk, at, name)))
        return NULL;
    at = hr_search_gap(walk, at);
    return *at == ':' ? hr_search_gap(walk, at + 1) : hr_json_expected(&walk->lexer, at, "':'");
}

hr_at hr_search_step(hr_search_walk *walk, hr_at at, char open, bool first, bool *done)
{
    if (first && *at != open)
        return hr_json_expected(&walk->lexer, at, open == '{' ? "an object" : "an array");
    at = hr_search_gap(walk, at + first);
    *done = *at == (open == '{' ? '}' : ']');
    if (*done)
        return open == '{' ? hr_json_close(&walk->lexer, at, true) : at + 1;
    if (first)
        return at;
    return *at == ',' ? hr_search_gap(walk, at + 1) : hr_json_expected(&walk->lexer, at, "','");
}

static hr_at walk_array(hr_search_walk *walk, hr_search_node *node, hr_at at);

static hr_at walk_nested(hr_search_walk *walk, hr_search_node *node, hr_at at)
{
    hr_at end = node && node->kind == HR_SEARCH_POINT ? hr_search_mend_point(walk, at) : NULL;
    if (end)
        return end;
    if (*at == '[')
        return walk_array(walk, node, at);
    return hr_search_walk_object(walk, node && node->kind == HR_SEARCH_OBJECT ? node : NULL, at);
}

HR_INLINE hr_at walk_value(hr_search_walk *walk, hr_search_node *node, hr_at at)
{
    hr_search_kind kind = node ? node->kind : HR_SEARCH_ANY;
    hr_at end;
    if (*at == '"') {
        if (!(end = hr_search_string_end(walk, at)) || kind <= HR_SEARCH_TEXT)
            return end;
    } else if ((*at | 0x20) == '{') {
        return walk_nested(walk, node, at);
    } else if (HR_UNLIKELY((end = hr_search_token_end(at)) == at)) {
        return hr_json_expected(&walk->lexer, at, "a value");
    } else if ((kind != HR_SEARCH_TEXT && kind != HR_SEARCH_DATE) || *at == 'n') {
        return end;
    }
    (kind == HR_SEARCH_DATE ? hr_search_mend_date : hr_search_mend_scalar)(walk, node, at, end);
    return end;
}

/* The end of an array that holds only bare tokens on one line, as a vector does; or NULL. */
static hr_at flat_array_end(const hr_search_walk *walk, hr_at at)
{
    for (at++; at < walk->lexer.end; at += HR_SCAN_BYTES) {
        uint32_t stops = hr_scan_special(at) | hr_scan_byte(at, '{', 0x20) |
                         hr_scan_byte(at, '}', 0x20) | hr_scan_byte(at, '/', 0);
        if (stops) {
            at += __builtin_ctz(stops);
            return *at == ']' ? at + 1 : NULL;
        }
    }
    return NULL;
}

/* The server takes more levels than the engine, which then refuses that one row. */
#define DEEPEST_SOURCE 1024

static bool descend(hr_search_walk *walk)
{
    if (HR_LIKELY(++walk->depth <= DEEPEST_SOURCE))
        return true;
    hr_fail(walk->lexer.err, HR_DATA, "a document is nested over %d levels deep", DEEPEST_SOURCE);
    return false;
}

static hr_at walk_array(hr_search_walk *walk, hr_search_node *node, hr_at at)
{
    bool mends_tokens = node && (node->kind == HR_SEARCH_TEXT || node->kind == HR_SEARCH_DATE);
    hr_at end = mends_tokens ? NULL : flat_array_end(walk, at);
    if (end || !descend(walk))
        return end;
    at = close_gap(walk, at + 1);
    for (bool more = *at != ']'; more;) {
        if (!(at = walk_value(walk, node, at)))
            return NULL;
        at = close_gap(walk, at);
        if ((more = *at == ','))
            at = close_gap(walk, at + 1);
    }
    walk->depth--;
    return *at == ']' ? at + 1 : hr_json_expected(&walk->lexer, at, "',' or ']'");
}

/* A key that was not foreseen. Returns the end of its string. */
static hr_at find_key(hr_search_walk *walk, hr_search_node *object, hr_at at, hr_search_node **out,
                      bool *wrapper)
{
    hr_bytes name = {0};
    hr_at end = read_key(walk, at, &name);
    if (!end)
        return NULL;
    *wrapper = at[1] == '$' && hr_json_names_wrapper(name);
    *out = object ? hr_search_node_child(object, name) : NULL;
    if (object && !*out && walk->stop_at_dot && hr_search_dotted_head(object->field, name)) {
        walk->met_dot = true;
        return NULL;
    }
    return end;
}

/* What an object's walk carries from one member to the next. */
typedef struct members {
    hr_search_node *object, **expected;
    bool closed; /* some are left out, so the commas are ours to write */
    bool any;    /* one has been kept */
} members;

HR_INLINE hr_at walk_member(hr_search_walk *walk, members *state, hr_at key)
{
    hr_search_node *node = *state->expected;
    bool wrapper = false;
    hr_at at;
    if (HR_LIKELY(hr_search_is_key(walk, node, key)))
        at = key + node->key_size - 1;
    else if (!(at = find_key(walk, state->object, key, &node, &wrapper)))
        return NULL;
    if (node) {
        *state->expected = node;
        state->expected = &node->next;
    }
    if (HR_UNLIKELY(state->closed)) {
        hr_search_cut(walk, key, key);
        if (!node || node->field->skipped) {
            at = hr_search_gap(walk, at);
            at = *at == ':' ? hr_search_skip(walk, hr_search_gap(walk, at + 1))
                            : hr_json_expected(&walk->lexer, at, "':'");
            return walk->run = at;
        }
        if (state->any)
            hr_buf_byte(walk->out, ',');
    }
    if (HR_UNLIKELY(wrapper) && !state->any) {
        hr_search_cut(walk, key + 1, key + 2);
        hr_buf_text(walk->out, "\\u0024");
    }
    state->any = true;
    if (HR_UNLIKELY(*at != ':') && *(at = close_gap(walk, at)) != ':')
        return hr_json_expected(&walk->lexer, at, "':'");
    return walk_value(walk, node, close_gap(walk, at + 1));
}

hr_at hr_search_walk_object(hr_search_walk *walk, hr_search_node *object, hr_at at)
{
    hr_search_node *none = NULL;
    members state = {.object = object,
                     .expected = object ? &object->first : &none,
                     .closed = object && object->field->closed};
    if (!descend(walk))
        return NULL;
    at = close_gap(walk, at + 1);
    for (bool more = *at != '}'; more;) {
        if (!(at = walk_member(walk, &state, at)))
            return NULL;
        at = close_gap(walk, at);
        if (!(more = *at == ','))
            break;
        if (HR_UNLIKELY(state.closed))
            hr_search_cut(walk, at, at + 1);
        at = close_gap(walk, at + 1);
    }
    walk->depth--;
    return hr_json_close(&walk->lexer, at, true);
}

hr_at hr_search_skip(hr_search_walk *walk, hr_at at)
{
    hr_at run = walk->run;
    size_t size = walk->out->size;
    int depth = walk->depth;
    walk->run = at;
    at = walk_value(walk, NULL, at);
    walk->run = run;
    walk->out->size = size;
    walk->depth = depth;
    return at;
}
