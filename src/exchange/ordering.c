#include "exchange/ordering.h"

#include "plugin/options.h"

hr_status hr_ordering_read(hr_ordering *ordering, const hr_options *options, hr_error *err)
{
    const json_t *keys = hr_option_json(options, "keys");
    const json_t *descending = hr_option_json(options, "descending");
    size_t count = json_array_size(keys);
    if (!(ordering->columns = calloc(count + 1, sizeof *ordering->columns)))
        return hr_no_memory(err);
    bool each = json_is_array(descending);
    for (size_t i = 0; i < count; ordering->n_columns = ++i) {
        const json_t *flag = each ? json_array_get(descending, i) : descending;
        if ((flag && !json_is_boolean(flag)) || (each && json_array_size(descending) != count))
            return hr_fail(err, HR_USAGE,
                           "\"descending\" must be true or false, or a list with one for each key");
        ordering->columns[i] =
            (hr_key_column){json_string_value(json_array_get(keys, i)), json_is_true(flag)};
    }
    return HR_OK;
}

static bool holds_json(const hr_type *type)
{
    for (size_t i = 0; i < type->n_children; i++)
        if (holds_json(type->children[i]))
            return true;
    return type->marker == HR_MARKER_JSON;
}

hr_status hr_ordering_check(const hr_ordering *ordering, const hr_type *type, hr_error *err)
{
    /* With no columns there were no rows, and other rows might have had any. */
    for (size_t i = 0; type->n_children && i < ordering->n_columns; i++) {
        const char *name = ordering->columns[i].name;
        ptrdiff_t at = hr_type_find(type, name, 0);
        if (at < 0)
            return hr_fail(err, HR_USAGE, "there is no column \"%s\" to %s by; check its spelling",
                           name, ordering->together ? "group" : "sort");
        if (!ordering->together && holds_json(type->children[at]))
            return hr_fail(err, HR_DATA,
                           "the column \"%s\" mixes kinds of values, which have no order; filter "
                           "it to one kind first, or give a schema",
                           name);
    }
    return HR_OK;
}
