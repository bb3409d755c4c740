/* The protobuf of a tf.Example, read in place. Each call that returns a position gives the one
 * after what it read, or NULL for damage. A varint is read before its bounds are checked, which the
 * block's padding makes safe. */
#ifndef HR_EXAMPLE_READ_H
#define HR_EXAMPLE_READ_H

#include "codec/example.h"
#include "codec/json_read.h"

/* `values` are packed numbers, or fields of bytes and nothing else. */
typedef struct hr_feature {
    hr_feature_kind kind;
    uint32_t count;
    hr_bytes values;
} hr_feature;

HR_INLINE hr_at hr_proto_varint(hr_at at, uint64_t *out)
{
    *out = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        *out |= (uint64_t)(*at & 0x7F) << shift;
        if (*at++ < 0x80)
            return at;
    }
    return NULL;
}

/* A length, and that many bytes before `end`. */
HR_INLINE hr_at hr_proto_bytes(hr_at at, hr_at end, hr_bytes *out)
{
    uint64_t size = *at;
    at = HR_LIKELY(size < 0x80) ? at + 1 : hr_proto_varint(at, &size);
    if (HR_UNLIKELY(!at || at > end || size > (uint64_t)(end - at)))
        return NULL;
    *out = (hr_bytes){at, size};
    return at + size;
}

/* Any field. `value` leaves out the length of one that has a length. */
hr_at hr_proto_any_field(hr_at at, hr_at end, uint64_t *tag, hr_bytes *value);

HR_INLINE hr_at hr_proto_field(hr_at at, hr_at end, uint64_t *tag, hr_bytes *value)
{
    *tag = *at;
    return HR_LIKELY(*tag == HR_PROTO_TAG(1)) ? hr_proto_bytes(at + 1, end, value)
                                              : hr_proto_any_field(at, end, tag, value);
}

/* Counts the feature's values; false unless they are as hr_feature says. */
HR_INLINE bool hr_feature_count(hr_feature *feature)
{
    hr_at at = feature->values.data, end = at + feature->values.size;
    uint32_t count = 0;
    if (feature->kind == HR_FEATURE_FLOAT) {
        feature->count = (uint32_t)(feature->values.size / sizeof(float));
        return feature->values.size % sizeof(float) == 0;
    }
    if (feature->kind == HR_FEATURE_INT64) {
        for (hr_at byte = at; byte < end; byte++)
            count += *byte < 0x80;
        feature->count = count;
        return at == end || end[-1] < 0x80;
    }
    for (hr_bytes item; at < end; count++)
        if (*at != HR_PROTO_TAG(1) || !(at = hr_proto_bytes(at + 1, end, &item)))
            return false;
    feature->count = count;
    return true;
}

/* Reads a Feature that is spelled as protobuf's own writers do; false for any other. */
HR_INLINE bool hr_feature_read_usual(hr_bytes message, hr_feature *out)
{
    hr_at at = message.data, end = at + message.size;
    uint8_t tag = *at;
    if ((tag != HR_PROTO_TAG(1) && tag != HR_PROTO_TAG(2) && tag != HR_PROTO_TAG(3)) ||
        hr_proto_bytes(at + 1, end, &out->values) != end)
        return false;
    out->kind = tag >> 3;
    at = out->values.data;
    if (out->kind != HR_FEATURE_BYTES && at < end &&
        (*at != HR_PROTO_TAG(1) || hr_proto_bytes(at + 1, end, &out->values) != end))
        return false;
    return hr_feature_count(out);
}

/* These two take any spelling: fields in any order, unknown or repeated, and lists not packed. They
 * are false for damage, or once `scratch` has failed. */
bool hr_entry_key(hr_bytes entry, hr_bytes *key);
bool hr_entry_feature(hr_bytes entry, hr_buf *scratch, hr_feature *out);

#endif
