/* Dotted keys as the objects that they mean: {"o.a": 1, "o": {"a": 2, "b": 3}} is
 * {"o": {"a": [1, 2], "b": 3}}. Only a document that has one comes this way.
 *
 * The members of the objects being written are a stack in the walk, and are known by their places
 * in it, because it moves as it grows. */
#include "connector/elasticsearch/walk.h"

typedef struct member {
    hr_bytes key, value;          /* as text; no key for what was left of a dotted one */
    size_t name, name_size;       /* in the walk's `names` */
    size_t head_size;             /* below name_size for a dotted key */
    const hr_search_field *field; /* of the head */
    size_t order, group;          /* its place in the text, and that of the first with its head */
} member;

static size_t height(const hr_search_walk *walk)
{
    return walk->members.size / sizeof(member);
}

static member *member_at(const hr_search_walk *walk, size_t place)
{
    return (member *)(void *)walk->members.data + place;
}

static bool push(hr_search_walk *walk, const hr_search_field *object, member added)
{
    if (walk->names.failed)
        return hr_no_memory(walk->lexer.err), false;
    hr_bytes name = {walk->names.data + added.name, added.name_size};
    added.field = hr_search_field_child(object, name);
    added.head_size = name.size;
    if (!added.field && (added.field = hr_search_dotted_head(object, name)))
        added.head_size = added.field->name_size;
    added.order = height(walk);
    hr_buf_put(&walk->members, &added, sizeof added);
    return hr_buf_status(&walk->members, walk->lexer.err) == HR_OK;
}

static hr_at push_members(hr_search_walk *walk, const hr_search_field *object, hr_at at)
{
    bool done;
    for (bool first = true; (at = hr_search_step(walk, at, '{', first, &done)) && !done;
         first = false) {
        hr_bytes name;
        hr_at value = hr_search_key(walk, at, &name);
        if (!value)
            return NULL;
        member added = {
            .key = {at, (size_t)(value - at)}, .name = walk->names.size, .name_size = name.size};
        hr_buf_put(&walk->names, name.data, name.size);
        if (!(at = hr_search_skip(walk, value)))
            return NULL;
        added.value = (hr_bytes){value, (size_t)(at - value)};
        if (!push(walk, object, added))
            return NULL;
    }
    return at;
}

static int compare_heads(const member *a, const member *b, const uint8_t *names)
{
    if (a->head_size != b->head_size)
        return a->head_size < b->head_size ? -1 : 1;
    return memcmp(names + a->name, names + b->name, a->head_size);
}

static int by_head(const void *left, const void *right, void *names)
{
    const member *a = left, *b = right;
    int order = compare_heads(a, b, names);
    return order ? order : a->order < b->order ? -1 : 1;
}

static int by_group(const void *left, const void *right)
{
    const member *a = left, *b = right;
    return (a->group == b->group ? a->order < b->order : a->group < b->group) ? -1 : 1;
}

/* Brings those with one head together, where the first of them stood. */
static void gather(hr_search_walk *walk, size_t base)
{
    size_t count = height(walk) - base;
    if (!count)
        return;
    member *all = member_at(walk, base);
    qsort_r(all, count, sizeof *all, by_head, walk->names.data);
    for (size_t i = 0; i < count; i++) {
        bool same = i && compare_heads(&all[i - 1], &all[i], walk->names.data) == 0;
        all[i].group = same ? all[i - 1].group : all[i].order;
    }
    qsort(all, count, sizeof *all, by_group);
}

static bool put_object(hr_search_walk *walk, size_t base, hr_buf *out);

static void separate(hr_buf *out)
{
    if (out->size && (out->data[out->size - 1] | 0x20) != '{')
        hr_buf_byte(out, ',');
}

static hr_at put_items(hr_search_walk *walk, const hr_search_field *field, hr_at at, hr_buf *out);

static hr_at put_value(hr_search_walk *walk, const hr_search_field *field, hr_at at, hr_buf *out)
{
    bool has_fields = field && field->kind == HR_SEARCH_OBJECT;
    if (has_fields && *at == '{')
        return hr_search_undot(walk, field, at, out);
    if (has_fields && *at == '[') {
        hr_buf_byte(out, '[');
        at = put_items(walk, field, at, out);
        hr_buf_byte(out, ']');
        return at;
    }
    hr_at end = hr_search_skip(walk, at);
    hr_buf_put(out, at, end ? (size_t)(end - at) : 0);
    return end;
}

static hr_at put_items(hr_search_walk *walk, const hr_search_field *field, hr_at at, hr_buf *out)
{
    bool done;
    for (bool first = true; (at = hr_search_step(walk, at, '[', first, &done)) && !done;
         first = false) {
        separate(out);
        if (!(at = put_value(walk, field, at, out)))
            break;
    }
    return at;
}

static bool is_dotted(const member *one)
{
    return one->head_size < one->name_size;
}

/* Whether it goes into the one object that its group makes. */
static bool merges(const member *one)
{
    return is_dotted(one) ||
           (*one->value.data == '{' && one->field &&
            (one->field->kind == HR_SEARCH_OBJECT || one->field->kind == HR_SEARCH_JSON));
}

static bool put_merged(hr_search_walk *walk, size_t first, size_t end, hr_buf *out)
{
    const hr_search_field *field = member_at(walk, first)->field;
    size_t base = height(walk);
    for (size_t i = first; i < end; i++) {
        member one = *member_at(walk, i);
        size_t cut = one.head_size + 1;
        member rest = {
            .value = one.value, .name = one.name + cut, .name_size = one.name_size - cut};
        if (is_dotted(&one) ? !push(walk, field, rest)
                            : merges(&one) && !push_members(walk, field, one.value.data))
            return false;
    }
    return put_object(walk, base, out);
}

/* All that one key was given, as one value. A null beside other values adds nothing. */
static bool put_group(hr_search_walk *walk, size_t first, size_t end, hr_buf *out)
{
    const hr_search_field *field = member_at(walk, first)->field;
    size_t others = 0;
    bool merged = false;
    for (size_t i = first; i < end; i++) {
        merged |= merges(member_at(walk, i));
        others += !merges(member_at(walk, i)) && *member_at(walk, i)->value.data != 'n';
    }
    bool list = others + merged > 1;
    bool splices =
        list && !(field && (field->kind == HR_SEARCH_POINT || field->kind == HR_SEARCH_VECTOR));
    hr_buf_text(out, list ? "[" : others + merged ? "" : "null");
    if (merged && !put_merged(walk, first, end, out))
        return false;
    for (size_t i = first; i < end; i++) {
        hr_at value = member_at(walk, i)->value.data;
        if (merges(member_at(walk, i)) || *value == 'n')
            continue;
        bool spliced = splices && *value == '[';
        if (list && !spliced)
            separate(out);
        if (!(spliced ? put_items : put_value)(walk, field, value, out))
            return false;
    }
    hr_buf_text(out, list ? "]" : "");
    return true;
}

/* Writes and pops the members from `base` up. */
static bool put_object(hr_search_walk *walk, size_t base, hr_buf *out)
{
    gather(walk, base);
    hr_buf_byte(out, '{');
    for (size_t first = base, top = height(walk), end; first < top; first = end) {
        member one = *member_at(walk, first);
        for (end = first + 1; end < top && member_at(walk, end)->group == one.group;)
            end++;
        separate(out);
        if (one.key.size && !is_dotted(&one)) {
            hr_buf_put(out, one.key.data, one.key.size);
        } else {
            hr_write_json_string(out, (hr_bytes){walk->names.data + one.name, one.head_size});
            hr_buf_byte(out, ':');
        }
        if (!put_group(walk, first, end, out))
            return false;
    }
    hr_buf_byte(out, '}');
    walk->members.size = base * sizeof(member);
    return true;
}

hr_at hr_search_undot(hr_search_walk *walk, const hr_search_field *object, hr_at at, hr_buf *out)
{
    size_t base = height(walk);
    hr_buf_reserve(&walk->names, 1);
    at = push_members(walk, object, at);
    return at && put_object(walk, base, out) ? at : NULL;
}
