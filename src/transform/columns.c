/* Dropping and renaming columns. `self` is a JSON object or array of the names. */
#include "transform/transform.h"

#include "plugin/options.h"
#include "transform/assemble.h"

static hr_status check_present(json_t *names, const hr_type *type, const char *verb, hr_error *err)
{
    /* With no columns there were no documents, which might have had any field. */
    for (void *at = json_object_iter(names); at && type->n_children;
         at = json_object_iter_next(names, at))
        if (hr_type_find(type, json_object_iter_key(at), 0) < 0)
            return hr_fail(err, HR_USAGE,
                           "cannot %s the column \"%.200s\", which the rows do not have; check its "
                           "spelling",
                           verb, json_object_iter_key(at));
    return HR_OK;
}

static hr_status emit_columns(hr_step *step, hr_assembly *columns, hr_status rc, const hr_batch *in,
                              hr_error *err)
{
    hr_batch *out;
    HR_TRY(hr_assembly_finish(columns, rc, hr_batch_rows(in), in->type->facts, &out, err));
    return hr_step_emit(step, out, err);
}

static void destroy_names(void *self)
{
    json_decref(self);
}

static hr_status create_drop(void **self, hr_context *context, const hr_options *options,
                             void *user, hr_error *err)
{
    (void)context, (void)user;
    const json_t *columns = hr_option_json(options, "columns");
    json_t *names = json_object();
    int failed = !names;
    for (size_t i = 0; !failed && i < json_array_size(columns); i++)
        failed = json_object_set(names, json_string_value(json_array_get(columns, i)), json_true());
    if (failed) {
        json_decref(names);
        return hr_no_memory(err);
    }
    *self = names;
    return HR_OK;
}

static hr_status apply_drop(void *names, hr_step *step, const hr_batch *in, hr_error *err)
{
    HR_TRY(check_present(names, in->type, "drop", err));
    hr_assembly columns = {0};
    for (size_t i = 0; i < in->type->n_children; i++)
        if (!json_object_get(names, in->type->children[i]->name))
            hr_assembly_add(&columns, in, i, NULL);
    return emit_columns(step, &columns, HR_OK, in, err);
}

static hr_status create_rename(void **self, hr_context *context, const hr_options *options,
                               void *user, hr_error *err)
{
    (void)context, (void)user;
    json_t *names = (json_t *)hr_option_json(options, "names");
    bool valid = json_is_object(names) || json_is_array(names);
    for (size_t i = 0; i < json_array_size(names); i++)
        valid &= json_is_string(json_array_get(names, i));
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at))
        valid &= json_is_string(json_object_iter_value(at));
    if (!valid)
        return hr_fail(err, HR_USAGE,
                       "to rename columns, map old names to new ones, or list a name for each");
    *self = json_incref(names);
    return HR_OK;
}

static hr_status add_renamed(hr_assembly *columns, json_t *taken, const json_t *names,
                             const hr_batch *in, size_t index, hr_error *err)
{
    const char *old = in->type->children[index]->name;
    const char *name = json_is_array(names) ? json_string_value(json_array_get(names, index))
                                            : hr_json_text(names, old);
    name = name ? name : old;
    if (json_object_get(taken, name))
        return hr_fail(err, HR_USAGE,
                       "renaming would give two columns \"%.200s\"; drop or rename the other too",
                       name);
    hr_assembly_add(columns, in, index, name);
    return json_object_set_nocheck(taken, name, json_true()) == 0 ? HR_OK : hr_no_memory(err);
}

static hr_status apply_rename(void *state, hr_step *step, const hr_batch *in, hr_error *err)
{
    json_t *names = state;
    size_t count = in->type->n_children;
    HR_TRY(check_present(names, in->type, "rename", err));
    if (count && json_is_array(names) && json_array_size(names) != count)
        return hr_fail(err, HR_USAGE,
                       "%zu new names do not fit %zu columns; list one for each, or map old names "
                       "to new ones",
                       json_array_size(names), count);
    json_t *taken = json_object();
    hr_assembly columns = {0};
    hr_status rc = HR_OK;
    for (size_t i = 0; rc == HR_OK && i < count; i++)
        rc = add_renamed(&columns, taken, names, in, i, err);
    json_decref(taken);
    return emit_columns(step, &columns, rc, in, err);
}

const hr_transform_ops hr_drop_transform = {
    .version = HR_PLUGIN_VERSION,
    .name = "drop",
    .options = (const hr_option[]){{.name = "columns",
                                    .kind = HR_OPTION_NAMES,
                                    .required = true,
                                    .help = "the columns to leave out"},
                                   {0}},
    .create = create_drop,
    .destroy = destroy_names,
    .apply = apply_drop,
};

const hr_transform_ops hr_rename_transform = {
    .version = HR_PLUGIN_VERSION,
    .name = "rename",
    .options = (const hr_option[]){{.name = "names",
                                    .kind = HR_OPTION_JSON,
                                    .required = true,
                                    .help = "the new name for each old one, or a list of all"},
                                   {0}},
    .create = create_rename,
    .destroy = destroy_names,
    .apply = apply_rename,
};
