/* Decides whose each option is: the job's, the source's or the sink's. */
#include <stdio.h>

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
    owner job, source, target;
} owners;

static const hr_option *declared(const owner *by, const hr_argument *argument)
{
    bool addressed = !argument->side || strcmp(argument->side, by->side) == 0;
    return addressed ? hr_option_find(by->options, argument->name) : NULL;
}

/* When both ends declare an option, a choice such as --format says what to write. Any other, such
 * as --endpoint, says how to reach a server, which is plain only if just one end is on a server. */
static const owner *choose_end(const owners *all, const hr_option *option)
{
    if (option->choices)
        return &all->target;
    if (all->source.remote == all->target.remote)
        return NULL;
    return all->source.remote ? &all->source : &all->target;
}

static hr_status find_owner(const owner **out, const owners *all, const hr_argument *argument,
                            hr_error *err)
{
    const hr_option *of_source = declared(&all->source, argument);
    const hr_option *of_target = declared(&all->target, argument);
    if (declared(&all->job, argument))
        *out = &all->job;
    else if (of_source && of_target)
        *out = choose_end(all, of_target);
    else
        *out = of_source ? &all->source : of_target ? &all->target : NULL;
    if (*out)
        return HR_OK;

    hr_spelling typed = hr_spell(argument->side, argument->name);
    const char *ends = all->target.options ? "source or target" : "source";
    if (of_source)
        hr_fail(err, HR_USAGE, "--%s could be for either end; write --source-%s or --target-%s",
                typed.text, typed.text, typed.text);
    else
        hr_fail(err, HR_USAGE, "--%s does not apply to this kind of %s; see --help", typed.text,
                argument->side ? argument->side : ends);
    return HR_USAGE;
}

static hr_status read_text_file(hr_buf *out, const char *path, hr_error *err)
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

static hr_status set_option(hr_job *job, const owner *of, const hr_argument *argument,
                            hr_error *err)
{
    char key[sizeof(hr_spelling)];
    snprintf(key, sizeof key, "%s%s", of->prefix, argument->name);
    if (declared(of, argument)->kind != HR_OPTION_JSON || argument->value[0] != '@')
        return hr_job_set(job, key, argument->value, err);

    hr_buf text = {0};
    hr_status rc = read_text_file(&text, argument->value + 1, err);
    if (rc == HR_OK)
        rc = hr_job_set(job, key, hr_buf_string(&text), err);
    hr_buf_free(&text);
    return rc;
}

static hr_status apply_option(hr_job *job, const owners *all, const hr_argument *options,
                              size_t index, hr_error *err)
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
    return set_option(job, of, option, err);
}

static hr_status refuse_scheme(const char *location, const char *verb, hr_error *err)
{
    return hr_fail(err, HR_USAGE, "cannot %s %.*s:// locations; see headrace --help", verb,
                   (int)hr_location_scheme(location), location);
}

static hr_status set_location(hr_job *job, owner *end, const hr_option *options,
                              const char *location, hr_error *err)
{
    char key[sizeof(hr_spelling)];
    snprintf(key, sizeof key, "%slocation", end->prefix);
    end->options = options;
    end->remote = hr_location_scheme(location) && !hr_starts_with(location, "file:");
    return hr_job_set(job, key, location, err);
}

hr_status hr_arguments_apply(const hr_arguments *arguments, const hr_command *command, hr_job *job,
                             hr_error *err)
{
    owners all = {
        .job = {.side = "job", .prefix = "", .options = hr_job_options},
        .source = {.side = "source", .prefix = "source."},
        .target = {.side = "target", .prefix = "sink."},
    };
    const hr_source_ops *source = hr_builtin_source_for(arguments->source);
    if (!source)
        return refuse_scheme(arguments->source, "read from", err);
    HR_TRY(set_location(job, &all.source, source->options, arguments->source, err));
    if (arguments->target) {
        const hr_sink_ops *sink = hr_builtin_sink_for(arguments->target);
        if (!sink)
            return refuse_scheme(arguments->target, "write to", err);
        HR_TRY(set_location(job, &all.target, sink->options, arguments->target, err));
    }
    if (command->limit)
        HR_TRY(hr_job_set(job, "limit", command->limit, err));
    for (size_t i = 0; i < arguments->n_options; i++)
        HR_TRY(apply_option(job, &all, arguments->options, i, err));
    return HR_OK;
}
