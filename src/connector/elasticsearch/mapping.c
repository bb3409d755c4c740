/* Merges mappings, and finds fields in the result. */
#include "connector/elasticsearch/mapping.h"

#include "base/json.h"

/* Of two types of one kind, the later holds the values of both. */
static const struct server_type {
    const char *name;
    hr_search_kind kind;
    const char *arrow;
} server_types[] = {
    {"unknown", HR_SEARCH_ANY, "n"},
    {"alias", HR_SEARCH_ANY, "n"},
    {"boolean", HR_SEARCH_BOOLEAN, "b"},
    {"byte", HR_SEARCH_INTEGER, "c"},
    {"short", HR_SEARCH_INTEGER, "s"},
    {"integer", HR_SEARCH_INTEGER, "i"},
    {"unsigned_long", HR_SEARCH_INTEGER, "L"},
    {"long", HR_SEARCH_INTEGER, "l"},
    {"half_float", HR_SEARCH_REAL, "f"},
    {"float", HR_SEARCH_REAL, "f"},
    {"rank_feature", HR_SEARCH_REAL, "g"},
    {"scaled_float", HR_SEARCH_REAL, "g"},
    {"double", HR_SEARCH_REAL, "g"},
    {"date", HR_SEARCH_DATE, "tsm:"},
    {"date_nanos", HR_SEARCH_DATE, "tsn:"},
    {"constant_keyword", HR_SEARCH_TEXT, "u"},
    {"keyword", HR_SEARCH_TEXT, "u"},
    {"wildcard", HR_SEARCH_TEXT, "u"},
    {"ip", HR_SEARCH_TEXT, "u"},
    {"version", HR_SEARCH_TEXT, "u"},
    {"binary", HR_SEARCH_TEXT, "u"},
    {"token_count", HR_SEARCH_TEXT, "u"},
    {"icu_collation_keyword", HR_SEARCH_TEXT, "u"},
    {"search_as_you_type", HR_SEARCH_TEXT, "u"},
    {"annotated_text", HR_SEARCH_TEXT, "u"},
    {"match_only_text", HR_SEARCH_TEXT, "u"},
    {"text", HR_SEARCH_TEXT, "u"},
    {"geo_point", HR_SEARCH_POINT, "+s"},
    {"knn_vector", HR_SEARCH_VECTOR, "+l"},
    {"dense_vector", HR_SEARCH_VECTOR, "+l"},
    {"nested", HR_SEARCH_OBJECT, "+s"},
    {"passthrough", HR_SEARCH_OBJECT, "+s"},
    {"object", HR_SEARCH_OBJECT, "+s"},
    {"geo_shape", HR_SEARCH_JSON, "u"},
    {"shape", HR_SEARCH_JSON, "u"},
    {"xy_shape", HR_SEARCH_JSON, "u"},
    {"join", HR_SEARCH_JSON, "u"},
    {"percolator", HR_SEARCH_JSON, "u"},
    {"completion", HR_SEARCH_JSON, "u"},
    {"rank_features", HR_SEARCH_JSON, "u"},
    {"sparse_vector", HR_SEARCH_JSON, "u"},
    {"flat_object", HR_SEARCH_JSON, "u"},
    {"flattened", HR_SEARCH_JSON, "u"},
    {"json", HR_SEARCH_JSON, "u"}, /* ours: a disabled object, or shapes that disagree */
};

static const struct server_type *find_type(const char *name)
{
    for (size_t i = 0; name && i < HR_COUNT(server_types); i++)
        if (strcmp(name, server_types[i].name) == 0)
            return &server_types[i];
    return server_types;
}

void hr_search_field_set_type(hr_search_field *field, const char *type)
{
    const struct server_type *found = find_type(type);
    field->type = found->name;
    field->kind = found->kind;
    field->arrow = found->arrow;
}

static bool is_number(hr_search_kind kind)
{
    return kind == HR_SEARCH_INTEGER || kind == HR_SEARCH_REAL;
}

static bool is_scalar(hr_search_kind kind)
{
    return is_number(kind) || kind == HR_SEARCH_TEXT || kind == HR_SEARCH_BOOLEAN ||
           kind == HR_SEARCH_DATE;
}

static const char *join_types(const struct server_type *a, const struct server_type *b)
{
    if (a == b)
        return a->name;
    if (a->kind == b->kind)
        return *a->arrow == 'L' || *b->arrow == 'L' ? "long" : HR_MAX(a, b)->name;
    if (is_number(a->kind) && is_number(b->kind))
        return "double";
    return is_scalar(a->kind) && is_scalar(b->kind) ? "text" : "json";
}

/* Where the name is, or would go. */
static size_t position_of(const hr_search_field *object, hr_bytes name, bool *found)
{
    size_t low = 0, high = object->n_fields;
    *found = false;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const hr_search_field *field = &object->fields[middle];
        size_t shared = HR_MIN(name.size, field->name_size);
        int order = shared ? memcmp(name.data, field->name, shared) : 0;
        if (!order && name.size == field->name_size) {
            *found = true;
            return middle;
        }
        if (order ? order < 0 : name.size < field->name_size)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

hr_search_field *hr_search_field_add(hr_search_field *object, hr_bytes name)
{
    bool found;
    size_t at = position_of(object, name, &found);
    if (found)
        return &object->fields[at];
    char *copy = strndup((const char *)name.data, name.size);
    if (!copy || !HR_PUSH(object->fields, object->n_fields)) {
        free(copy);
        return NULL;
    }
    hr_search_field *field = &object->fields[at];
    memmove(field + 1, field, (object->n_fields - 1 - at) * sizeof *field);
    *field = (hr_search_field){.name = copy, .name_size = strlen(copy)};
    hr_search_field_set_type(field, NULL);
    return field;
}

const hr_search_field *hr_search_field_child(const hr_search_field *object, hr_bytes name)
{
    bool found;
    size_t at = position_of(object, name, &found);
    return found && !hr_search_field_is_alias(&object->fields[at]) ? &object->fields[at] : NULL;
}

const hr_search_field *hr_search_field_find(const hr_search_mapping *mapping, const char *path)
{
    /* Under `subobjects: false`, a name has dots of its own. */
    const hr_search_field *field = hr_search_field_child(mapping, hr_text_bytes(path));
    const char *dot = strchr(path, '.');
    if (field || !dot)
        return field;
    field = hr_search_field_child(mapping, (hr_bytes){(const uint8_t *)path, (size_t)(dot - path)});
    return field ? hr_search_field_find(field, dot + 1) : NULL;
}

const char *hr_search_field_format(const hr_search_field *field, const char *index)
{
    const char *own = index ? hr_json_text(field->formats, index) : NULL;
    return own ? own : field->format ? field->format : HR_SEARCH_DEFAULT_FORMAT;
}

static void drop_fields(hr_search_field *object)
{
    for (size_t i = 0; i < object->n_fields; i++)
        hr_search_mapping_clear(&object->fields[i]);
    free(object->fields);
    object->fields = NULL;
    object->n_fields = 0;
}

void hr_search_mapping_clear(hr_search_mapping *mapping)
{
    drop_fields(mapping);
    free(mapping->name);
    free(mapping->format);
    json_decref(mapping->formats);
    *mapping = (hr_search_mapping){0};
}

static bool is_off(const json_t *spec, const char *key)
{
    return json_is_false(json_object_get(spec, key));
}

static bool is_set(const json_t *spec, const char *key)
{
    return json_object_get(spec, key) && !is_off(spec, key);
}

static unsigned doubts_of(const json_t *spec, const char *type)
{
    bool adds = json_object_get(spec, "null_value") || strcmp(type, "constant_keyword") == 0;
    return (is_off(spec, "index") || is_off(spec, "enabled") ? HR_SEARCH_UNINDEXED : 0) |
           (strcmp(type, "nested") == 0 ? HR_SEARCH_NESTED : 0) |
           (is_set(spec, "ignore_above") || is_set(spec, "ignore_malformed") ? HR_SEARCH_IGNORES
                                                                             : 0) |
           (is_set(spec, "normalizer") || is_set(spec, "script") ? HR_SEARCH_ALTERED : 0) |
           (adds ? HR_SEARCH_ADDS : 0);
}

static void merge_vector(hr_search_field *field, const json_t *spec, bool first)
{
    const char *element = hr_json_text(spec, "element_type");
    element = element ? element : hr_json_text(spec, "data_type");
    bool bits = element && (strcmp(element, "bit") == 0 || strcmp(element, "binary") == 0);
    bool bytes = bits || (element && strcmp(element, "byte") == 0);
    int64_t items = HR_MAX(hr_json_integer(spec, "dims"), hr_json_integer(spec, "dimension"));
    items = items < 0 || items > INT32_MAX ? 0 : bits ? items / 8 : items;
    field->items =
        first || (items == field->items && bytes == field->byte_items) ? (int32_t)items : 0;
    field->byte_items = bytes && (first || field->byte_items);
}

static bool merge_format(hr_search_field *field, const json_t *spec, const char *index)
{
    const char *format = hr_json_text(spec, "format");
    format = format ? format : HR_SEARCH_DEFAULT_FORMAT;
    if (!field->format)
        return (field->format = strdup(format)) != NULL;
    if (strcmp(format, field->format) == 0)
        return true;
    field->formats = field->formats ? field->formats : json_object();
    return json_object_set_new(field->formats, index, json_string(format)) == 0;
}

typedef struct merging {
    const char *index;
    json_t *copied_to; /* the paths that any copy_to names */
} merging;

static bool merge_properties(merging *merge, hr_search_field *object, const json_t *spec);

static bool merge_field(merging *merge, hr_search_field *field, const json_t *spec)
{
    const char *named = hr_json_text(spec, "type");
    const struct server_type *type = find_type(is_off(spec, "enabled") ? "json"
                                               : named                 ? named
                                                                       : "object");
    bool first = !field->indices || hr_search_field_is_alias(field);
    field->doubts |= doubts_of(spec, type->name);
    field->doubts |= field->indices++ && type->name != field->type ? HR_SEARCH_MIXED : 0;
    if (!first && strcmp(type->name, "alias") == 0)
        return true;
    hr_search_field_set_type(field, first ? type->name : join_types(find_type(field->type), type));
    field->listed = strcmp(field->type, "nested") == 0;

    json_t *targets = json_object_get(spec, "copy_to");
    if (targets && (json_is_array(targets) ? json_array_extend
                                           : json_array_append)(merge->copied_to, targets) != 0)
        return false;
    if (field->kind == HR_SEARCH_OBJECT)
        return merge_properties(merge, field, spec);
    drop_fields(field);
    if (field->kind == HR_SEARCH_VECTOR)
        merge_vector(field, spec, first);
    return field->kind != HR_SEARCH_DATE || merge_format(field, spec, merge->index);
}

static bool merge_properties(merging *merge, hr_search_field *object, const json_t *spec)
{
    const char *name;
    json_t *member;
    json_object_foreach (json_object_get(spec, "properties"), name, member) {
        hr_search_field *field = hr_search_field_add(object, hr_text_bytes(name));
        if (!field || !merge_field(merge, field, member))
            return false;
    }
    return true;
}

static void doubt(hr_search_mapping *mapping, const char *path, unsigned doubts)
{
    hr_search_field *field = path ? (hr_search_field *)hr_search_field_find(mapping, path) : NULL;
    if (field)
        field->doubts |= doubts;
}

static void spread_doubts(hr_search_field *object, size_t indices)
{
    for (size_t i = 0; i < object->n_fields; i++) {
        hr_search_field *field = &object->fields[i];
        field->doubts |= object->doubts & (HR_SEARCH_NESTED | HR_SEARCH_UNINDEXED);
        field->doubts |= field->indices < indices ? HR_SEARCH_PARTIAL : 0;
        spread_doubts(field, indices);
    }
}

hr_status hr_search_mapping_merge(hr_search_mapping *out, const json_t *reply, hr_error *err)
{
    if (!json_is_object(reply))
        return hr_fail(err, HR_DATA, "the server's mapping is not a JSON object");
    hr_search_field_set_type(out, "object");
    out->indices = json_object_size(reply);
    merging merge = {.copied_to = json_array()};
    bool merged = merge.copied_to != NULL;
    json_t *entry, *member;
    json_object_foreach ((json_t *)reply, merge.index, entry)
        merged = merged && merge_properties(&merge, out, json_object_get(entry, "mappings"));

    /* A runtime field hides the mapped one of its name from queries. */
    const char *path;
    json_object_foreach ((json_t *)reply, merge.index, entry)
        json_object_foreach (json_object_get(json_object_get(entry, "mappings"), "runtime"), path,
                             member)
            doubt(out, path, HR_SEARCH_ALTERED);
    for (size_t i = 0; i < json_array_size(merge.copied_to); i++)
        doubt(out, json_string_value(json_array_get(merge.copied_to, i)), HR_SEARCH_ADDS);
    spread_doubts(out, out->indices);
    json_decref(merge.copied_to);
    return merged ? HR_OK : hr_no_memory(err);
}
