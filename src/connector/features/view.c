#include "connector/features/view.h"

#include "connector/features/plan.h"
#include "plugin/literal.h"

static hr_status load(hr_snapshot *snapshot, hr_error *err)
{
    /* The marker comes last, so that it is there if any commit was. */
    hr_status rc = hr_log_connect(&snapshot->log, err);
    if (rc == HR_OK)
        rc = hr_state_load(&snapshot->state, &snapshot->log, err);
    if (rc == HR_OK)
        rc = hr_log_open(&snapshot->log, err);
    return hr_at_log(&snapshot->log, rc, err);
}

static hr_status read_graph(hr_view *view, json_t *graph, hr_error *err)
{
    view->given =
        json_is_string(graph) ? hr_parse_literal(json_string_value(graph)) : json_incref(graph);
    bool valid = !graph || json_is_array(view->given);
    for (size_t i = 0; i < json_array_size(view->given); i++)
        valid = valid && hr_json_text(json_array_get(view->given, i), "key");
    return valid ? HR_OK
                 : hr_fail(err, HR_USAGE, "graph must be a JSON list of features, each with a key");
}

hr_status hr_view_open(hr_view *view, const hr_options *options, hr_context *context, hr_error *err)
{
    *view = (hr_view){0};
    hr_log *log = &view->own.log;
    HR_TRY(hr_at_log(
        log, hr_log_init(log, hr_option_text(options, "location"), options, context, err), err));
    HR_TRY(read_graph(view, (json_t *)hr_option_json(options, "graph"), err));
    const json_t *others = hr_option_flag(options, "allow_fallback")
                               ? hr_option_json(options, "fallback_stores")
                               : NULL;
    for (size_t i = 0; i < json_array_size(others); i++) {
        hr_snapshot *other = HR_PUSH(view->fallbacks, view->n_fallbacks);
        if (!other)
            return hr_no_memory(err);
        const char *location = json_string_value(json_array_get(others, i));
        HR_TRY(
            hr_at_log(&other->log, hr_log_init(&other->log, location, options, context, err), err));
    }
    HR_TRY(load(&view->own, err));
    int64_t commit = hr_option_integer(options, "commit");
    return commit < 0 ? HR_OK : hr_at_log(log, hr_state_rewind(view->own.state, commit, err), err);
}

static void close_snapshot(hr_snapshot *snapshot)
{
    hr_log_close(&snapshot->log);
    json_decref(snapshot->state);
}

void hr_view_close(hr_view *view)
{
    close_snapshot(&view->own);
    for (size_t i = 0; i < view->n_fallbacks; i++)
        close_snapshot(&view->fallbacks[i]);
    free(view->fallbacks);
    json_decref(view->given);
}

static bool is_written(const json_t *state, const char *key)
{
    return json_array_size(hr_state_segments(state, key)) > 0;
}

static bool is_defined(const json_t *state, const char *key)
{
    return hr_state_definition(state, key) != NULL;
}

static hr_status find(const hr_snapshot **out, hr_view *view, const char *key,
                      bool (*has)(const json_t *state, const char *key), hr_error *err)
{
    *out = has(view->own.state, key) ? &view->own : NULL;
    for (size_t i = 0; !*out && i < view->n_fallbacks; i++) {
        hr_snapshot *other = &view->fallbacks[i];
        if (!other->state)
            HR_TRY(load(other, err));
        *out = has(other->state, key) ? other : NULL;
    }
    return HR_OK;
}

hr_status hr_view_holder(const hr_snapshot **out, hr_view *view, const char *key, hr_error *err)
{
    HR_TRY(find(out, view, key, is_written, err));
    if (*out && !json_equal((*out)->log.hash, view->own.log.hash))
        return hr_fail(err, HR_USAGE,
                       "%s: a fallback store must have the same hash_algorithm and hash_length as "
                       "the store that falls back on it",
                       (*out)->log.address.name);
    return HR_OK;
}

static bool defines(const json_t *definition, const char *key)
{
    const char *own = hr_json_text(definition, "key");
    return own && strcmp(own, key) == 0;
}

static hr_status add_feature(json_t *graph, json_t *seen, hr_view *view, const char *key,
                             hr_error *err);

static hr_status add_definition(json_t *graph, json_t *seen, hr_view *view, json_t *definition,
                                hr_error *err)
{
    size_t i;
    const json_t *dep;
    json_array_foreach (json_object_get(definition, "deps"), i, dep) {
        const char *parent =
            json_string_value(dep) ? json_string_value(dep) : hr_json_text(dep, "feature");
        if (parent)
            HR_TRY(add_feature(graph, seen, view, parent, err));
    }
    return json_array_append(graph, definition) ? hr_no_memory(err) : HR_OK;
}

/* Cycles, and keys that are defined twice, are left for the plan to refuse. */
static hr_status add_feature(json_t *graph, json_t *seen, hr_view *view, const char *key,
                             hr_error *err)
{
    if (json_object_get(seen, key))
        return HR_OK;
    HR_TRY(hr_feature_key_check(key, "feature", err));
    if (json_object_set(seen, key, json_true()))
        return hr_no_memory(err);
    size_t i, before = json_array_size(graph);
    json_t *definition;
    json_array_foreach (view->given, i, definition)
        if (defines(definition, key))
            HR_TRY(add_definition(graph, seen, view, definition, err));
    if (json_array_size(graph) > before)
        return HR_OK;
    const hr_snapshot *holder;
    HR_TRY(find(&holder, view, key, is_defined, err));
    if (holder)
        return add_definition(graph, seen, view, hr_state_definition(holder->state, key), err);
    return hr_fail(err, HR_NOT_FOUND,
                   "%s: %s \"%s\"; check the path and the key, or give the feature's definition",
                   view->own.log.address.name,
                   view->own.log.exists ? "the store has no feature"
                                        : "there is no feature store to define",
                   key);
}

hr_status hr_view_add_graph(json_t *graph, hr_view *view, const char *key, hr_error *err)
{
    json_t *seen = json_object();
    int failed = 0;
    for (size_t i = 0; i < json_array_size(graph); i++)
        failed |= json_object_set(seen, hr_json_text(json_array_get(graph, i), "key"), json_true());
    hr_status rc = failed ? hr_no_memory(err) : add_feature(graph, seen, view, key, err);
    json_decref(seen);
    return rc;
}

hr_status hr_view_plan(json_t **plan, json_t **graph, hr_view *view, const char *key, hr_error *err)
{
    json_t *found = json_array();
    hr_status rc = hr_view_add_graph(found, view, key, err);
    if (rc == HR_OK)
        rc = hr_feature_plan(plan, found, key, view->own.log.hash, err);
    if (rc == HR_OK && graph)
        *graph = json_incref(found);
    json_decref(found);
    return rc;
}
