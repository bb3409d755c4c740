/* Decides whose each option is: the job's, the source's or the sinks'. */
#include <stdio.h>
#include <unistd.h>

#include "api/registry.h"
#include "cli/cli.h"
#include "plugin/location.h"
#include "plugin/options.h"

typedef struct owner {
    const char *side;   /* as the command spells it */
    const char *prefix; /* as hr_job_set does */
    const hr_option *options;
    bool remote;
} owner;

typedef struct owners {
    owner job, source, *targets;
    size_t n_targets;
} owners;

static const hr_option *declared(const owner *by, const hr_argument *argument)
{
    bool addressed = !argument->side || strcmp(argument->side, by->side) == 0;
    return addressed ? hr_option_find(by->options, argument->name) : NULL;
}

/* The target that stands for all that declare the option: one on a server, if any is. */
static const owner *find_target(const owners *all, const hr_argument *argument)
{
    const owner *found = NULL;
    for (size_t i = 0; i < all->n_targets; i++)
        if (declared(&all->targets[i], argument) && (!found || all->targets[i].remote))
            found = &all->targets[i];
    return found;
}

/* When both ends declare an option, a choice such as --format says what to write, unless only
 * the source offers it. Any other, such as --endpoint, says how to reach a server, which is plain
 * only if just one end is on a server. */
static const owner *choose_end(const owner *source, const owner *target,
                               const hr_argument *argument)
{
    const char *read = declared(source, argument)->choices;
    const char *written = declared(target, argument)->choices;
    if (written)
        return read && hr_is_choice(read, argument->value) &&
                       !hr_is_choice(written, argument->value)
                   ? source
                   : target;
    if (source->remote == target->remote)
        return NULL;
    return source->remote ? source : target;
}

static hr_status find_owner(const owner **out, const owners *all, const hr_argument *argument,
                            hr_error *err)
{
    const hr_option *of_source = declared(&all->source, argument);
    const owner *target = find_target(all, argument);
    if (declared(&all->job, argument))
        *out = &all->job;
    else if (of_source && target)
        *out = choose_end(&all->source, target, argument);
    else
        *out = of_source ? &all->source : target;
    if (*out)
        return HR_OK;

    hr_spelling typed = hr_spell(argument->side, argument->name);
    const char *ends = all->n_targets ? "source or target" : "source";
    if (of_source)
        hr_fail(err, HR_USAGE, "--%s could be for either end; write --source-%s or --target-%s",
                typed.text, typed.text, typed.text);
    else
        hr_fail(err, HR_USAGE, "--%s does not apply to this kind of %s; see --help", typed.text,
                argument->side ? argument->side : ends);
    return HR_USAGE;
}

hr_status hr_read_text_file(hr_buf *out, const char *path, hr_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return hr_fail_errno(err, "%s", path);
    char chunk[BUFSIZ];
    while (!feof(file) && !ferror(file))
        hr_buf_append(out, chunk, fread(chunk, 1, sizeof chunk, file));
    hr_buf_string(out);
    hr_status rc = ferror(file) ? hr_fail_errno(err, "%s", path) : hr_buf_status(out, err);
    fclose(file);
    return rc;
}

hr_status hr_set_argument(hr_job *job, const char *prefix, const hr_option *table,
                          const hr_argument *argument, hr_error *err)
{
    char key[sizeof(hr_spelling)];
    snprintf(key, sizeof key, "%s%s", prefix, argument->name);
    if (hr_option_find(table, argument->name)->kind != HR_OPTION_JSON || argument->value[0] != '@')
        return hr_job_set(job, key, argument->value, err);

    hr_buf text = {0};
    hr_status rc = hr_read_text_file(&text, argument->value + 1, err);
    if (rc == HR_OK)
        rc = hr_job_set(job, key, hr_buf_string(&text), err);
    hr_buf_free(&text);
    return rc;
}

/* Sets the option if it is for `to`. */
static hr_status apply_option(hr_job *job, const owners *all, const owner *to,
                              const hr_argument *options, size_t index, hr_error *err)
{
    const hr_argument *option = &options[index];
    const owner *of, *of_earlier;
    HR_TRY(find_owner(&of, all, option, err));
    for (const hr_argument *earlier = options; earlier < option; earlier++) {
        HR_TRY(find_owner(&of_earlier, all, earlier, err));
        if (of_earlier == of && strcmp(earlier->name, option->name) == 0)
            return hr_fail(err, HR_USAGE, "--%s is given twice",
                           hr_spell(option->side, option->name).text);
    }
    bool wanted = strcmp(of->side, to->side) == 0 && declared(to, option);
    return wanted ? hr_set_argument(job, to->prefix, to->options, option, err) : HR_OK;
}

static hr_status refuse_scheme(const char *location, const char *verb, hr_error *err)
{
    return hr_fail(err, HR_USAGE, "cannot %s %.*s:// locations; see headrace --help", verb,
                   (int)hr_location_scheme(location), location);
}

static hr_status apply_options(hr_job *job, const owners *all, const owner *to,
                               const hr_arguments *arguments, hr_error *err)
{
    for (size_t i = 0; i < arguments->n_options; i++)
        HR_TRY(apply_option(job, all, to, arguments->options, i, err));
    return HR_OK;
}

static owner end_at(const char *side, const char *prefix, const hr_option *options,
                    const char *location)
{
    return (owner){.side = side,
                   .prefix = prefix,
                   .options = options,
                   .remote = hr_location_scheme(location) && !hr_starts_with(location, "file:") &&
                             !hr_starts_with(location, "feature:")};
}

static hr_status find_ends(owners *all, const hr_arguments *arguments, hr_error *err)
{
    const char *const *locations = arguments->locations;
    const hr_source_ops *source = hr_builtin_source_for(locations[0]);
    if (!source)
        return refuse_scheme(locations[0], "read from", err);
    all->source = end_at("source", "source.", source->options, locations[0]);
    for (size_t i = 1; i <= all->n_targets; i++) {
        const hr_sink_ops *sink =
            arguments->target ? arguments->target : hr_builtin_sink_for(locations[i]);
        if (!sink)
            return refuse_scheme(locations[i], "write to", err);
        all->targets[i - 1] = end_at("target", "sink.", sink->options, locations[i]);
        for (size_t earlier = 1; earlier < i; earlier++)
            if (strcmp(locations[earlier], locations[i]) == 0)
                return hr_fail(err, HR_USAGE, "targets %zu and %zu are the same; give it once",
                               earlier, i);
    }
    return HR_OK;
}

static const char *suffix_of(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/') ? dot : "";
}

/* A shell turns `copy *.json out` into a source and targets, which would overwrite the inputs. */
static hr_status refuse_expanded_pattern(const hr_arguments *arguments, hr_error *err)
{
    const char *const *paths = arguments->locations;
    if (arguments->n_locations < 3 || access(paths[0], F_OK) != 0 || access(paths[1], F_OK) != 0 ||
        strcmp(suffix_of(paths[0]), suffix_of(paths[1])) != 0)
        return HR_OK;
    return hr_fail(err, HR_USAGE,
                   "the first target exists and looks like another source; put a pattern such as "
                   "'*.json' in quotes, or write that target as a file:// URL");
}

hr_status hr_arguments_apply(const hr_arguments *arguments, const hr_command *command, hr_job *job,
                             hr_error *err)
{
    HR_TRY(refuse_expanded_pattern(arguments, err));
    owners all = {.job = {.side = "job", .prefix = "", .options = hr_job_options},
                  .targets = calloc(arguments->n_locations, sizeof(owner)),
                  .n_targets = arguments->n_locations - 1};
    hr_status rc = all.targets ? find_ends(&all, arguments, err) : hr_no_memory(err);
    if (rc == HR_OK && command->limit)
        rc = hr_job_set(job, "limit", command->limit, err);
    if (rc == HR_OK)
        rc = hr_job_set(job, "source.location", arguments->locations[0], err);
    if (rc == HR_OK)
        rc = apply_options(job, &all, &all.job, arguments, err);
    if (rc == HR_OK)
        rc = apply_options(job, &all, &all.source, arguments, err);
    for (size_t i = 0; rc == HR_OK && i < all.n_targets; i++)
        if ((rc = hr_job_add_sink(job, arguments->locations[i + 1], err)) == HR_OK)
            rc = apply_options(job, &all, &all.targets[i], arguments, err);
    free(all.targets);
    return rc;
}
