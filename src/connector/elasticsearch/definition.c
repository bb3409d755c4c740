/* The mappings and settings of a new index, from an Arrow schema. */
#include "connector/elasticsearch/sink.h"

#define LONGEST_KEYWORD 256 /* as in the server's own mapping of a string */
#define DEFAULT_FIELD_LIMIT 1000
#define MOST_DIMENSIONS 4096

typedef struct definer {
    const hr_search_sink *sink;
    unsigned abilities;
    int64_t fields;
    bool has_knn, failed;
} definer;

static json_t *properties_of(definer *self, const hr_type *type, const json_t *others, bool top,
                             bool listed);

static json_t *typed(const char *name)
{
    return json_pack("{s:s}", "type", name);
}

static json_t *unindexed(void)
{
    return json_pack("{s:s, s:b}", "type", "object", "enabled", false);
}

static json_t *integer_of(int width)
{
    return typed(width == 1 ? "byte" : width == 2 ? "short" : width == 4 ? "integer" : "long");
}

static bool is_point(const hr_type *type)
{
    bool point = type->n_children == (hr_type_find(type, "z", 0) >= 0 ? 3 : 2) &&
                 hr_type_find(type, "lat", 0) >= 0 && hr_type_find(type, "lon", 0) >= 0;
    for (size_t i = 0; point && i < type->n_children; i++)
        point = type->children[i]->kind == HR_KIND_FLOAT;
    return point;
}

/* Not float64: a server may keep a vector only as float32. */
static bool is_vector(const hr_type *type)
{
    return type->layout == HR_LAYOUT_FIXED && type->width > 0 && type->width <= MOST_DIMENSIONS &&
           type->children[0]->kind == HR_KIND_FLOAT && type->children[0]->width <= 4;
}

static json_t *field_of(definer *self, const hr_type *type, const json_t *others, bool listed)
{
    switch (type->marker) {
    case HR_MARKER_JSON:
    case HR_MARKER_BSON: return unindexed();
    case HR_MARKER_OBJECT_ID:
    case HR_MARKER_UUID: return typed("keyword");
    case HR_MARKER_DECIMAL128: return typed("double");
    default: break;
    }
    switch (type->kind) {
    case HR_KIND_NULL: return json_null();
    case HR_KIND_BOOL: return typed("boolean");
    case HR_KIND_INT: return integer_of(type->width);
    case HR_KIND_UINT:
        if (type->width < 8)
            return integer_of(2 * type->width);
        return typed(self->abilities & HR_SEARCH_HAS_UNSIGNED ? "unsigned_long" : "keyword");
    case HR_KIND_FLOAT:
        return typed(type->width == 2 ? "half_float" : type->width == 4 ? "float" : "double");
    case HR_KIND_DECIMAL: return typed("double");
    case HR_KIND_DATE: return typed("date");
    case HR_KIND_TIMESTAMP: return typed(type->scale == 9 ? "date_nanos" : "date");
    case HR_KIND_STRING:
        self->fields++;
        return json_pack("{s:s, s:{s:{s:s, s:i}}}", "type", "text", "fields", "keyword", "type",
                         "keyword", "ignore_above", LONGEST_KEYWORD);
    case HR_KIND_BINARY: return typed("binary");
    case HR_KIND_LIST:
        if (!listed && is_vector(type) && self->abilities & HR_SEARCH_HAS_DENSE_VECTOR)
            return json_pack("{s:s, s:i}", "type", "dense_vector", "dims", type->width);
        if (!listed && is_vector(type) && self->abilities & HR_SEARCH_HAS_KNN_VECTOR) {
            self->has_knn = true;
            return json_pack("{s:s, s:i}", "type", "knn_vector", "dimension", type->width);
        }
        return field_of(self, type->children[0], others, true);
    case HR_KIND_STRUCT:
        if (is_point(type))
            return typed("geo_point");
        return json_pack("{s:o}", "properties", properties_of(self, type, others, false, listed));
    case HR_KIND_DICTIONARY: return field_of(self, type->children[0], others, listed);
    case HR_KIND_RUN_END: return field_of(self, type->children[1], others, listed);
    case HR_KIND_MAP:
    case HR_KIND_UNION: return unindexed();
    default: return typed("keyword");
    }
}

/* Whether these mappings say what becomes of the fields that they do not name. */
static bool decides_the_rest(const json_t *mappings)
{
    return json_object_get(mappings, "dynamic") || json_object_get(mappings, "dynamic_templates") ||
           json_object_get(mappings, "enabled");
}

/* Leaves out the fields that are in `others`, the mappings of a user or a template. */
static json_t *properties_of(definer *self, const hr_type *type, const json_t *others, bool top,
                             bool listed)
{
    json_t *properties = json_object();
    for (size_t i = 0; !decides_the_rest(others) && i < type->n_children; i++) {
        const hr_type *child = type->children[i];
        const json_t *other = json_object_get(json_object_get(others, "properties"), child->name);
        const char *other_type = hr_json_text(other, "type");
        if ((top &&
             hr_search_role_of(self->sink, hr_text_bytes(child->name)) != HR_SEARCH_ROLE_FIELD) ||
            (other_type && strcmp(other_type, "object") != 0 && strcmp(other_type, "nested") != 0))
            continue;
        self->fields++;
        json_t *field = field_of(self, child, other, listed);
        if (json_is_null(field) || (other && field && !json_object_get(field, "properties"))) {
            json_decref(field);
            continue;
        }
        /* A template's `nested` must be said again, or it would be merged with an object. */
        if (other_type)
            self->failed |= json_object_set_new(field, "type", json_string(other_type)) != 0;
        self->failed |= json_object_set_new(properties, child->name, field) != 0;
    }
    return properties;
}

/* Settings may be nested or dotted, and the server refuses one that is there both ways. */
static void set_default(definer *self, json_t *settings, const char *name, const char *word,
                        json_t *value)
{
    char *given = json_dumps(settings, JSON_COMPACT);
    self->failed |= !given || (!strstr(given, word) && json_object_set(settings, name, value) != 0);
    json_decref(value);
    free(given);
}

static json_t *copy_of(const json_t *object)
{
    return object ? json_deep_copy(object) : json_object();
}

json_t *hr_search_definition(const hr_search_sink *sink, const hr_type *type,
                             const json_t *templated, unsigned abilities)
{
    definer self = {.sink = sink, .abilities = abilities};
    json_t *given = copy_of(sink->mappings), *others = copy_of(templated);
    json_t *settings = copy_of(sink->settings);
    self.failed |= json_object_update_recursive(others, given) != 0;
    json_t *mappings =
        hr_type_is_documents(type)
            ? json_object()
            : json_pack("{s:o}", "properties", properties_of(&self, type, others, true, false));
    self.failed |= json_object_update_recursive(mappings, given) != 0;
    if (self.has_knn)
        set_default(&self, settings, "index.knn", "knn\"", json_true());
    if (self.fields > DEFAULT_FIELD_LIMIT / 2)
        set_default(&self, settings, "index.mapping.total_fields.limit", "total_fields",
                    json_integer(2 * self.fields));
    json_decref(given);
    json_decref(others);
    json_t *body = json_pack("{s:o, s:o}", "mappings", mappings, "settings", settings);
    if (!self.failed)
        return body;
    json_decref(body);
    return NULL;
}
