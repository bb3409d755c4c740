#include "codec/example_read.h"

enum { VARINT, FIXED64, SIZED, GROUP, GROUP_END, FIXED32 };

#define DEEPEST_GROUP 100

static hr_at read_field(hr_at at, hr_at end, uint64_t *tag, hr_bytes *value, int depth)
{
    if (at >= end || !(at = hr_proto_varint(at, tag)) || at > end || *tag >> 3 == 0)
        return NULL;
    hr_at start = at;
    uint64_t inner = 0;
    switch (*tag & 7) {
    case SIZED: return hr_proto_bytes(at, end, value);
    case VARINT: at = hr_proto_varint(at, &inner); break;
    case FIXED64: at += 8; break;
    case FIXED32: at += 4; break;
    case GROUP:
        while (at && (inner & 7) != GROUP_END)
            at = depth < DEEPEST_GROUP ? read_field(at, end, &inner, value, depth + 1) : NULL;
        at = inner >> 3 == *tag >> 3 ? at : NULL;
        break;
    case GROUP_END: at = depth ? at : NULL; break;
    default: return NULL;
    }
    if (!at || at > end)
        return NULL;
    *value = (hr_bytes){start, (size_t)(at - start)};
    return at;
}

hr_at hr_proto_any_field(hr_at at, hr_at end, uint64_t *tag, hr_bytes *value)
{
    return read_field(at, end, tag, value, 0);
}

/* A message, taken apart field by field. `at` is NULL after damage. */
typedef struct cursor {
    hr_at at, end;
    uint64_t tag;
    hr_bytes value;
} cursor;

static cursor fields_of(hr_bytes message)
{
    return (cursor){.at = message.data, .end = message.data + message.size};
}

static bool next_field(cursor *c)
{
    return c->at < c->end && (c->at = hr_proto_field(c->at, c->end, &c->tag, &c->value));
}

bool hr_entry_key(hr_bytes entry, hr_bytes *key)
{
    *key = (hr_bytes){entry.data, 0};
    cursor field = fields_of(entry);
    while (next_field(&field))
        if (field.tag == HR_PROTO_TAG(1))
            *key = field.value;
    return field.at;
}

static bool gather_values(hr_bytes list, hr_feature_kind kind, hr_buf *out)
{
    cursor field = fields_of(list);
    for (hr_at start = field.at; next_field(&field); start = field.at) {
        hr_feature part = {.kind = kind, .values = field.value};
        if (field.tag >> 3 != 1)
            continue;
        bool sized = field.tag == HR_PROTO_TAG(1);
        if (kind == HR_FEATURE_BYTES)
            part.values = (hr_bytes){start, (size_t)(field.at - start)};
        else if (!sized && (field.tag & 7) != (kind == HR_FEATURE_FLOAT ? FIXED32 : VARINT))
            return false;
        if (!hr_feature_count(&part))
            return false;
        hr_buf_put(out, part.values.data, part.values.size);
    }
    return field.at;
}

/* Lists of one kind add up, and another kind replaces them. */
static bool merge_feature(hr_bytes message, hr_feature_kind *kind, hr_buf *values)
{
    cursor list = fields_of(message);
    while (next_field(&list)) {
        if ((list.tag & 7) != SIZED || list.tag >> 3 > HR_FEATURE_INT64)
            continue;
        values->size = *kind == list.tag >> 3 ? values->size : 0;
        *kind = (hr_feature_kind)(list.tag >> 3);
        if (!gather_values(list.value, *kind, values))
            return false;
    }
    return list.at;
}

bool hr_entry_feature(hr_bytes entry, hr_buf *scratch, hr_feature *out)
{
    *out = (hr_feature){0};
    scratch->size = 0;
    cursor field = fields_of(entry);
    while (next_field(&field))
        if (field.tag == HR_PROTO_TAG(2) && !merge_feature(field.value, &out->kind, scratch))
            return false;
    if (!field.at || !hr_buf_reserve(scratch, HR_BLOCK_PADDING) || scratch->failed)
        return false;
    out->values = hr_buf_bytes(scratch);
    return hr_feature_count(out);
}
