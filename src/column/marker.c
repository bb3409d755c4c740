#include "column/marker.h"

#include <stdio.h>

#include "base/number.h"

#define EXTENSION_NAME "ARROW:extension:name"
#define EXTENSION_METADATA "ARROW:extension:metadata"
#define OUR_TYPE "headrace.type"
#define WHOLE_DOCUMENT "headrace.document"

/* The first rule for a marker is the one written. */
static const struct marker_rule {
    hr_marker marker;
    const char *key, *value; /* a value that ends with ':' is followed by the subtype */
    hr_kind kind;
    int fixed_width;
} marker_rules[] = {
    {HR_MARKER_JSON, EXTENSION_NAME, "arrow.json", HR_KIND_STRING, 0},
    {HR_MARKER_UUID, EXTENSION_NAME, "arrow.uuid", HR_KIND_BINARY, 16},
    {HR_MARKER_OBJECT_ID, OUR_TYPE, "objectid", HR_KIND_STRING, 0},
    {HR_MARKER_DECIMAL128, OUR_TYPE, "decimal128", HR_KIND_STRING, 0},
    {HR_MARKER_SUBTYPE, OUR_TYPE, "binary:", HR_KIND_BINARY, 0},
    {HR_MARKER_BSON, OUR_TYPE, "bson", HR_KIND_BINARY, 0},
    {HR_MARKER_OBJECT_ID, EXTENSION_NAME, "pymongoarrow.objectid", HR_KIND_BINARY, 12},
    {HR_MARKER_DECIMAL128, EXTENSION_NAME, "pymongoarrow.decimal128", HR_KIND_BINARY, 16},
    {HR_MARKER_SUBTYPE, EXTENSION_METADATA, "subtype=", HR_KIND_BINARY, 0},
};

static hr_bytes take_item(const uint8_t **at)
{
    hr_bytes item = {*at + sizeof(int32_t), hr_load_u32(*at)};
    *at = item.data + item.size;
    return item;
}

size_t hr_metadata_size(const char *metadata)
{
    if (!metadata || hr_load_i32(metadata) == 0)
        return 0;
    const uint8_t *at = (const uint8_t *)metadata + sizeof(int32_t);
    for (int32_t items = 2 * hr_load_i32(metadata); items > 0; items--)
        take_item(&at);
    return (size_t)(at - (const uint8_t *)metadata);
}

static bool apply_rule(hr_type *type, const struct marker_rule *rule, hr_bytes value)
{
    if (type->kind != rule->kind || (rule->fixed_width && (type->layout != HR_LAYOUT_FIXED ||
                                                           type->width != rule->fixed_width)))
        return false;
    if (rule->marker != HR_MARKER_SUBTYPE)
        return hr_bytes_equal(value, hr_text_bytes(rule->value));
    size_t prefix = strlen(rule->value);
    uint64_t subtype;
    if (value.size <= prefix || memcmp(value.data, rule->value, prefix) != 0 ||
        !hr_parse_uint64((hr_bytes){value.data + prefix, value.size - prefix}, &subtype))
        return false;
    type->subtype = (uint8_t)subtype;
    return subtype > 0 && subtype <= UINT8_MAX;
}

void hr_marker_read(hr_type *type)
{
    if (!type->metadata.size)
        return;
    const uint8_t *at = type->metadata.data + sizeof(int32_t);
    bool whole_document = false;
    while (at < type->metadata.data + type->metadata.size) {
        hr_bytes key = take_item(&at), value = take_item(&at);
        whole_document |= hr_bytes_equal(key, hr_text_bytes(WHOLE_DOCUMENT));
        for (size_t i = 0; i < HR_COUNT(marker_rules); i++)
            if (hr_bytes_equal(key, hr_text_bytes(marker_rules[i].key)) &&
                apply_rule(type, &marker_rules[i], value))
                type->marker = marker_rules[i].marker;
    }
    type->whole_document =
        whole_document && (type->marker == HR_MARKER_JSON || type->marker == HR_MARKER_BSON);
}

static void put_pair(hr_buf *metadata, const char *key, const char *value)
{
    int32_t pairs = 0;
    if (!metadata->size)
        hr_buf_append(metadata, &pairs, sizeof pairs);
    for (int i = 0; i < 2; i++) {
        int32_t size = (int32_t)strlen(i ? value : key);
        hr_buf_append(metadata, &size, sizeof size);
        hr_buf_text(metadata, i ? value : key);
    }
    if (!metadata->failed) {
        pairs = hr_load_i32(metadata->data) + 1;
        memcpy(metadata->data, &pairs, sizeof pairs);
    }
}

void hr_marker_write(hr_type *type)
{
    type->metadata.size = 0;
    if (type->whole_document)
        put_pair(&type->metadata, WHOLE_DOCUMENT, "true");
    for (size_t i = 0; i < HR_COUNT(marker_rules); i++) {
        const struct marker_rule *rule = &marker_rules[i];
        if (rule->marker != type->marker || rule->kind != type->kind)
            continue;
        char value[32];
        snprintf(value, sizeof value, "%s%.0d", rule->value, type->subtype);
        put_pair(&type->metadata, rule->key, value);
        if (strcmp(rule->key, EXTENSION_NAME) == 0)
            put_pair(&type->metadata, EXTENSION_METADATA, "");
        break;
    }
}
