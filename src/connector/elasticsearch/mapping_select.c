/* source_fields and meta_fields, and the columns that they give. */
#include "connector/elasticsearch/mapping.h"

#include <stdio.h>

#include "column/lattice.h"

/* In the order of the HR_SEARCH_META_* bits. */
static const struct meta_field {
    const char *name, *arrow;
} meta_fields[] = {
    {"_index", "u"},  {"_type", "u"},         {"_id", "u"},    {"_version", "l"},
    {"_seq_no", "l"}, {"_primary_term", "l"}, {"_score", "g"}, {"_routing", "u"},
};

unsigned hr_search_meta_bit(hr_bytes column)
{
    for (size_t i = 0; i < HR_COUNT(meta_fields); i++)
        if (hr_bytes_equal(column, hr_text_bytes(meta_fields[i].name)))
            return 1u << i;
    return 0;
}

hr_status hr_search_meta_parse(unsigned *out, const char *const *names, size_t count, hr_error *err)
{
    *out = 0;
    for (size_t i = 0; i < count; i++) {
        char column[32];
        snprintf(column, sizeof column, "_%s", names[i] + (*names[i] == '_'));
        unsigned bit = hr_search_meta_bit(hr_text_bytes(column));
        if (!bit)
            return hr_fail(err, HR_USAGE,
                           "meta_fields: there is no '%s'; choose from index, type, id, version, "
                           "seq_no, primary_term, score and routing",
                           names[i]);
        *out |= bit;
    }
    return HR_OK;
}

static bool matches(const char *pattern, const char *text)
{
    const char *after_star = NULL, *retry = NULL;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (*pattern == *text) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

/* Makes sure that a path with no `*` has a field, or lies within one that is kept whole. */
static hr_status add_path(hr_search_field *object, const char *path, const char *rest,
                          hr_error *err)
{
    if (hr_search_field_child(object, hr_text_bytes(rest)))
        return HR_OK;
    size_t size = strcspn(rest, ".");
    hr_search_field *field = hr_search_field_add(object, (hr_bytes){(const uint8_t *)rest, size});
    if (!field)
        return hr_no_memory(err);
    if (hr_search_field_is_alias(field))
        return hr_fail(err, HR_USAGE,
                       "source_fields: '%s' is an alias, which _source does not hold; name the "
                       "field that it points to",
                       path);
    if (!rest[size] || field->kind == HR_SEARCH_JSON || field->kind == HR_SEARCH_POINT)
        return HR_OK;
    if (field->kind == HR_SEARCH_ANY)
        hr_search_field_set_type(field, "object");
    if (field->kind != HR_SEARCH_OBJECT)
        return hr_fail(err, HR_USAGE, "source_fields: _source does not hold '%s'; name '%.*s'",
                       path, (int)(rest + size - path), path);
    return add_path(field, path, rest + size + 1, err);
}

typedef struct selection {
    const char *const *paths;
    size_t count;
    hr_buf path; /* of the field at hand */
} selection;

static bool takes_whole(selection *chosen, const hr_search_field *field)
{
    const char *path = hr_buf_string(&chosen->path);
    bool opaque = field->kind == HR_SEARCH_JSON || field->kind == HR_SEARCH_POINT;
    for (size_t i = 0; i < chosen->count; i++) {
        const char *pattern = chosen->paths[i];
        const char *rest = hr_starts_with(pattern, path) ? pattern + strlen(path) : "";
        if (matches(pattern, path) || (opaque && *rest == '.') ||
            (field->kind == HR_SEARCH_OBJECT && strcmp(rest, ".*") == 0))
            return true;
    }
    return false;
}

/* Returns whether anything is left of the object. */
static bool narrow(selection *chosen, hr_search_field *object)
{
    bool any = false;
    size_t prefix = chosen->path.size;
    object->closed = true;
    for (size_t i = 0; i < object->n_fields; i++) {
        hr_search_field *field = &object->fields[i];
        chosen->path.size = prefix;
        hr_buf_printf(&chosen->path, "%s%s", prefix ? "." : "", field->name);
        field->skipped = !takes_whole(chosen, field) && !narrow(chosen, field);
        any |= !field->skipped;
    }
    return any;
}

hr_status hr_search_mapping_select(hr_search_mapping *mapping, const char *const *paths,
                                   size_t count, hr_error *err)
{
    bool all = false;
    for (size_t i = 0; i < count; i++) {
        all |= strcmp(paths[i], "*") == 0;
        if (!strchr(paths[i], '*'))
            HR_TRY(add_path(mapping, paths[i], paths[i], err));
    }
    selection chosen = {.paths = paths, .count = count};
    if (!all)
        narrow(&chosen, mapping);
    hr_status rc = hr_buf_status(&chosen.path, err);
    hr_buf_free(&chosen.path);
    return rc;
}

static hr_type *type_of(const hr_search_field *field, const char *name);

/* `taken` is the meta fields, whose columns are there already. */
static hr_type *add_fields(hr_type *type, const hr_search_field *object, unsigned taken)
{
    for (size_t i = 0; i < object->n_fields; i++) {
        const hr_search_field *field = &object->fields[i];
        if (!field->skipped && !hr_search_field_is_alias(field) &&
            !(hr_search_meta_bit(hr_text_bytes(field->name)) & taken))
            type = hr_type_add(type, type_of(field, field->name));
    }
    return type;
}

static hr_type *type_of(const hr_search_field *field, const char *name)
{
    char format[32] = "+l";
    switch (field->kind) {
    case HR_SEARCH_JSON: return hr_type_json(name);
    case HR_SEARCH_POINT:
        return hr_type_add(hr_type_add(hr_type_new(name, "+s"), hr_type_new("lat", "g")),
                           hr_type_new("lon", "g"));
    case HR_SEARCH_VECTOR:
        if (field->items)
            snprintf(format, sizeof format, "+w:%d", field->items);
        return hr_type_add(hr_type_new(name, format),
                           hr_type_new("item", field->byte_items ? "c" : "f"));
    case HR_SEARCH_OBJECT: {
        hr_type *object = add_fields(
            hr_type_new(field->listed ? "item" : name, field->n_fields ? "+s" : "n"), field, 0);
        if (object && object->n_children > HR_MOST_FIELDS) {
            hr_type_free(object);
            object = hr_type_json(field->listed ? "item" : name);
        }
        return field->listed ? hr_type_add(hr_type_new(name, "+l"), object) : object;
    }
    default: return hr_type_new(name, field->arrow);
    }
}

hr_type *hr_search_mapping_type(const hr_search_mapping *mapping, unsigned meta)
{
    hr_type *type = hr_type_new("", "+s");
    for (size_t i = 0; i < HR_COUNT(meta_fields); i++)
        if (meta >> i & 1)
            type = hr_type_add(type, hr_type_new(meta_fields[i].name, meta_fields[i].arrow));
    return add_fields(type, mapping, meta);
}
