/* Checks what a user gave against a table of options. */
#ifndef HR_OPTIONS_H
#define HR_OPTIONS_H

#include "base/json.h"

/* A new object with each value in its declared kind and the defaults filled in. A null counts as
 * not given. `owner` names the table in messages: "the mongodb source". */
hr_status hr_options_check(json_t **out, const hr_option *table, const json_t *given,
                           const char *owner, hr_error *err);
/* The same for one value; *out is NULL if it has none. Messages name the `flag` it was typed as, or
 * if that is NULL, its `owner`. */
hr_status hr_option_check(json_t **out, const hr_option *option, json_t *given, const char *flag,
                          const char *owner, hr_error *err);
const hr_option *hr_option_find(const hr_option *table, const char *name);
bool hr_is_choice(const char *choices, const char *text);

static inline const hr_options *hr_options_of(const json_t *checked)
{
    return (const hr_options *)checked;
}

/* For HR_OPTION_NAMES, an array of strings, and HR_OPTION_JSON; NULL when it has no value. */
static inline const json_t *hr_option_json(const hr_options *options, const char *name)
{
    return json_object_get((const json_t *)options, name);
}

#endif
