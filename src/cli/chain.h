/* `headrace run`: a chain of transforms, with Data Prep Kit's flags. */
#ifndef HR_CLI_CHAIN_H
#define HR_CLI_CHAIN_H

#include "api/chain.h"
#include "cli/cli.h"

typedef struct hr_chained {
    const hr_transform_ops *ops;
    char *type; /* of its step; NULL for the table's name */
} hr_chained;

/* Start from {.job, .hooks}, which are only lent. */
typedef struct hr_chain {
    hr_job *job;
    const hr_hooks *hooks; /* or NULL */

    hr_chained *transforms;
    hr_flags *flags; /* the chain's own, then those of each transform */
    size_t n_transforms, n_flags;
    hr_buf name;
    hr_arguments arguments;
    json_t *settings; /* the chain's own options, checked */
    json_t *params;   /* "job_input_params" */

    char *input, *output;
    json_t *bucket;     /* the options that reach both ends; or NULL */
    bool from_config;   /* the ends were given as Data Prep Kit's users give them */
    bool writes_folder; /* `output` is one */
    bool needs_empty;   /* and may hold nothing yet */
    bool mirrors, reports, resumes;
    char *target;   /* the sink's location */
    char *metadata; /* or NULL */
    bool on_ray;
    double started;
    json_t *summary; /* once it has run */
} hr_chain;

extern const hr_option hr_chain_options[];

/* chain.c */
/* Builds the job, checks it and chooses its runner; with --help it only reads the arguments. */
hr_status hr_chain_prepare(hr_chain *chain, int argc, char **argv, hr_error *err);
hr_status hr_chain_run(hr_chain *chain, hr_error *err);
void hr_chain_clear(hr_chain *chain);

/* chain_flags.c */
/* Finds the transforms that argv[0] names, and reads the flags after it. */
hr_status hr_chain_parse(hr_chain *chain, int argc, char **argv, hr_error *err);
/* A new object with the checked options of one of chain->flags. */
hr_status hr_chain_read_flags(json_t **out, const hr_chain *chain, const hr_flags *flags,
                              hr_error *err);
void hr_chain_print_help(const hr_chain *chain);
/* Names each file that failed, on standard error, unless the job's `failure` does. */
void hr_chain_print_failures(const hr_chain *chain, const hr_error *failure);

/* chain_ends.c */
/* Gives the job its source, its sink and its own options. */
hr_status hr_chain_set_ends(hr_chain *chain, hr_error *err);
/* A new string: the location of `name` in the output folder. */
json_t *hr_chain_in_output(const hr_chain *chain, const char *name);

static inline const hr_command *hr_chain_command(void)
{
    const hr_command *command = hr_commands;
    while (!command->chain)
        command++;
    return command;
}

static inline json_t *hr_chain_sink(const hr_chain *chain)
{
    return json_array_get(json_object_get(chain->job->json, "sinks"), 0);
}

#endif
