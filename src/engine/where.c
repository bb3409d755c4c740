#include "engine/where.h"

#include "base/json.h"

hr_type *hr_schema_cut(const hr_type *schema, hr_names names)
{
    hr_type *cut = hr_type_clone(schema, "");
    for (size_t i = 0; i < names.count; i++)
        cut = hr_type_add(cut,
                          hr_type_hold(schema->children[hr_type_find(schema, names.items[i], i)]));
    return cut;
}

static hr_status check_visible(const hr_filter *node, hr_names visible, hr_error *err)
{
    for (size_t i = 0; i < node->n_args; i++)
        HR_TRY(check_visible(node->args[i], visible, err));
    for (size_t i = 0; node->n_path && i < visible.count; i++)
        if (strcmp(visible.items[i], node->path[0]) == 0)
            return HR_OK;
    return node->n_path && visible.items
               ? hr_fail(err, HR_USAGE,
                         "the filter's column \"%s\" is not in the schema, or an earlier step left "
                         "it out",
                         node->path[0])
               : HR_OK;
}

hr_status hr_where_add(hr_where *where, json_t *condition, hr_names visible, hr_error *err)
{
    json_t *tree = NULL;
    if (json_is_string(condition))
        HR_TRY(hr_filter_parse(&tree, json_string_value(condition), err));
    tree = tree ? tree : json_incref(condition);
    where->conditions = where->conditions ? where->conditions : json_array();
    if (json_array_append_new(where->conditions, tree) != 0)
        return hr_no_memory(err);
    hr_filter *filter;
    HR_TRY(hr_filter_new(&filter, tree, err));
    hr_status rc = check_visible(filter, visible, err);
    hr_filter_free(filter);
    return rc;
}

hr_status hr_where_build(hr_filter **out, const hr_where *where, json_t *conditions, hr_error *err)
{
    json_t *all = json_pack("{s:s, s:O}", "op", "and", "args", conditions);
    hr_status rc = all ? hr_filter_new(out, all, err) : hr_no_memory(err);
    if (rc == HR_OK && where->schema)
        hr_filter_give_schema(*out, where->schema);
    json_decref(all);
    return rc;
}

static json_t *split_at_dots(const char *text)
{
    json_t *path = json_array();
    for (size_t size;; text += size + 1) {
        size = strcspn(text, ".");
        if (json_array_append_new(path, json_stringn(text, size)) != 0)
            return json_decref(path), NULL;
        if (!text[size])
            return path;
    }
}

static hr_status read_field(hr_where *where, const json_t *options, const hr_type *schema,
                            hr_error *err)
{
    json_t *field = json_object_get(options, "incremental");
    if (!field != !json_object_get(options, "state"))
        return hr_fail(err, HR_USAGE,
                       "the options \"incremental\", which names a field, and \"state\", which "
                       "names the file for its watermark, go together");
    if (!field)
        return HR_OK;
    where->field = json_pack("{s:o}", "column",
                             json_is_string(field) ? split_at_dots(json_string_value(field))
                                                   : json_incref(field));
    HR_TRY(where->field ? hr_operand_new(&where->incremental, where->field, err)
                        : hr_no_memory(err));
    if (schema && hr_filter_check(where->incremental, schema, err) != HR_OK)
        return hr_fail(err, HR_USAGE, "the incremental field is not in the schema; add it");
    return hr_filter_list_columns(where->incremental, where->names, err);
}

static hr_status list_names(hr_names *out, json_t *names, hr_error *err)
{
    const char **items = (const char **)calloc(json_object_size(names) + 1, sizeof *items);
    if (!(out->items = items))
        return hr_no_memory(err);
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at))
        items[out->count++] = json_object_iter_key(at);
    return HR_OK;
}

static int add_name(json_t *names, const char *name)
{
    return json_object_get(names, name) ? 0 : json_object_set_new(names, name, json_true());
}

/* With no key, the identity of a row may lie in any of its columns. */
static hr_status list_scanned(hr_where *where, const json_t *key, hr_names selected, hr_error *err)
{
    if (!selected.items || (where->incremental && !json_array_size(key)))
        return HR_OK;
    int failed = 0;
    for (size_t i = 0; i < selected.count; i++)
        failed |= add_name(where->names, selected.items[i]);
    for (size_t i = 0; where->incremental && i < json_array_size(key); i++)
        failed |= add_name(where->names, json_string_value(json_array_get(key, i)));
    return failed ? hr_no_memory(err) : list_names(&where->scanned, where->names, err);
}

hr_status hr_where_finish(hr_where *where, const json_t *options, const hr_type *schema,
                          hr_names selected, hr_error *err)
{
    where->conditions = where->conditions ? where->conditions : json_array();
    if (!(where->names = json_object()) || !where->conditions)
        return hr_no_memory(err);
    HR_TRY(read_field(where, options, schema, err));
    if (json_array_size(where->conditions)) {
        HR_TRY(hr_where_build(&where->filter, where, where->conditions, err));
        HR_TRY(hr_filter_list_columns(where->filter, where->names, err));
    }
    if (!where->filter && !where->incremental)
        return HR_OK;
    HR_TRY(list_names(&where->tested, where->names, err));
    if (schema && !(where->schema = hr_schema_cut(schema, where->tested)))
        return hr_no_memory(err);
    if (schema && where->filter) {
        HR_TRY(hr_filter_check(where->filter, where->schema, err));
        hr_filter_give_schema(where->filter, where->schema);
    }
    return list_scanned(where, json_object_get(options, "key"), selected, err);
}

void hr_where_clear(hr_where *where)
{
    json_decref(where->conditions);
    json_decref(where->field);
    json_decref(where->names);
    hr_filter_free(where->filter);
    hr_filter_free(where->incremental);
    free((void *)where->tested.items);
    free((void *)where->scanned.items);
    hr_type_free(where->schema);
}
