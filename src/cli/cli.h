/* The command line. It knows no option by itself: they all come from the plug-ins' tables. */
#ifndef HR_CLI_H
#define HR_CLI_H

#include "base/base.h"

typedef struct hr_command {
    const char *name;
    const char *help;
    bool has_target;
    const char *limit; /* the default of --limit, which is then also spelled -n; NULL for none */
    hr_status (*run)(hr_job *job, hr_error *err);
} hr_command;

/* Ends with {0}. */
extern const hr_command hr_commands[];

static inline const char *hr_command_operands(const hr_command *command)
{
    return command->has_target ? "SOURCE TARGET..." : "SOURCE";
}

/* The command's own option: where a job runs is no part of the job. */
extern const hr_option hr_runner_option;

/* An option as it was typed. `side` is "source" or "target" after such a prefix, else NULL. */
typedef struct hr_argument {
    const char *name;
    const char *side;
    const char *value;
} hr_argument;

typedef struct hr_arguments {
    const char **locations; /* the source, then the targets */
    size_t n_locations;
    hr_argument *options;
    size_t n_options;
    const char *runner;
    bool help;
} hr_arguments;

/* argv[0] is the command's name. The caller frees out->locations and out->options, also on failure.
 */
hr_status hr_arguments_parse(hr_arguments *out, const hr_command *command, int argc, char **argv,
                             hr_error *err);
/* Gives each option to the job, its source or its sinks. */
hr_status hr_arguments_apply(const hr_arguments *arguments, const hr_command *command, hr_job *job,
                             hr_error *err);

/* Whether the option is spelled as a flag; a location is an operand instead. */
static inline bool hr_option_is_flag(const hr_option *option)
{
    return strcmp(option->name, "location") != 0;
}

/* "target-batch-size", without the leading dashes. `side` may be NULL. */
typedef struct hr_spelling {
    char text[96];
} hr_spelling;
hr_spelling hr_spell(const char *side, const char *name);

void hr_print_overview(void);
void hr_print_help(const hr_command *command);

#endif
