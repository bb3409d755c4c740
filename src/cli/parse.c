/* Splits a command line into operands and options. No message here quotes a value or an operand,
 * because any of them may hold a password. */
#include <getopt.h>
#include <stdio.h>

#include "api/registry.h"
#include "cli/cli.h"

/* What getopt_long returns: an operand, or FIRST_FLAG plus the index of a flag. */
enum { OPERAND = 1, FIRST_FLAG = 256 };

typedef struct flag {
    hr_spelling spelling;
    const hr_option *option;
    const char *side;
} flag;

typedef struct flag_table {
    flag *flags;
    size_t count;
    struct option *for_getopt;
} flag_table;

const hr_option hr_runner_option = {
    .name = "runner",
    .choices = "threads|ray",
    .fallback = "threads",
    .help = "where the work is done; $RAY_ADDRESS names the cluster",
};

hr_spelling hr_spell(const char *side, const char *name)
{
    hr_spelling spelling;
    snprintf(spelling.text, sizeof spelling.text, "%s%s%s", side ? side : "", side ? "-" : "",
             name);
    for (char *underscore = spelling.text; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    return spelling;
}

static bool add_flag(flag_table *table, const hr_option *option, const char *side)
{
    hr_spelling spelling = hr_spell(side, option->name);
    for (size_t i = 0; i < table->count; i++)
        if (strcmp(table->flags[i].spelling.text, spelling.text) == 0)
            return true;
    flag *added = HR_PUSH(table->flags, table->count);
    if (added)
        *added = (flag){.spelling = spelling, .option = option, .side = side};
    return added != NULL;
}

static bool add_flags(flag_table *table, const hr_option *options, const char *side)
{
    bool added = true;
    for (; added && options && options->name; options++)
        if (hr_option_is_flag(options))
            added = add_flag(table, options, NULL) && add_flag(table, options, side);
    return added;
}

static bool build_table(flag_table *table, const hr_command *command)
{
    bool added = add_flags(table, hr_job_options, NULL) && add_flag(table, &hr_runner_option, NULL);
    for (size_t i = 0; added && hr_builtin_sources[i]; i++)
        added = add_flags(table, hr_builtin_sources[i]->options, "source");
    for (size_t i = 0; added && command->has_target && hr_builtin_sinks[i]; i++)
        added = add_flags(table, hr_builtin_sinks[i]->options, "target");
    if (!added || !table->flags ||
        !(table->for_getopt = calloc(table->count + 2, sizeof *table->for_getopt)))
        return false;
    for (size_t i = 0; i < table->count; i++) {
        bool bare = table->flags[i].option->kind == HR_OPTION_FLAG;
        table->for_getopt[i] = (struct option){
            .name = table->flags[i].spelling.text,
            .has_arg = bare ? optional_argument : required_argument,
            .val = FIRST_FLAG + (int)i,
        };
    }
    table->for_getopt[table->count] = (struct option){.name = "help", .val = 'h'};
    return true;
}

/* `typed` is the argument that getopt_long stopped at. */
static hr_status refuse_option(const hr_command *command, const char *typed, const char *cause,
                               hr_error *err)
{
    size_t size = hr_starts_with(typed, "--") ? strspn(typed, "-_abcdefghijklmnopqrstuvwxyz") : 2;
    return hr_fail(err, HR_USAGE, "%.*s %s; see headrace %s --help", (int)size, typed, cause,
                   command->name);
}

static hr_status add_option(hr_arguments *out, hr_argument option, hr_error *err)
{
    hr_argument *added = HR_PUSH(out->options, out->n_options);
    if (!added)
        return hr_no_memory(err);
    *added = option;
    return HR_OK;
}

static hr_status scan(hr_arguments *out, const hr_command *command, const flag_table *table,
                      int argc, char **argv, hr_error *err)
{
    /* '-' keeps the arguments in order, and ':' silences getopt_long's own messages. */
    const char *letters = command->limit ? "-:hn:" : "-:h";
    optind = 0;
    for (int at = 1, code; (code = getopt_long(argc, argv, letters, table->for_getopt, NULL)) >= 0;
         at = optind) {
        switch (code) {
        case 'h': out->help = true; return HR_OK;
        case '?': return refuse_option(command, argv[at], "is not an option", err);
        case ':': return refuse_option(command, argv[at], "needs a value", err);
        case OPERAND: out->locations[out->n_locations++] = optarg; break;
        case 'n':
            HR_TRY(add_option(out, (hr_argument){.name = "limit", .value = optarg}, err));
            break;
        default: {
            const flag *given = &table->flags[code - FIRST_FLAG];
            if (given->option == &hr_runner_option) {
                out->runner = optarg;
                break;
            }
            hr_argument option = {
                .name = given->option->name,
                .side = given->side,
                .value = optarg ? optarg : "true",
            };
            HR_TRY(add_option(out, option, err));
        }
        }
    }
    while (optind < argc) /* those after "--" */
        out->locations[out->n_locations++] = argv[optind++];

    size_t operands = out->n_locations, wanted = command->has_target ? 2 : 1;
    if (operands == wanted || (operands > wanted && command->has_target))
        return HR_OK;
    return hr_fail(err, HR_USAGE, "%s takes %s, but got %zu argument%s; %s", command->name,
                   hr_command_operands(command), operands, operands == 1 ? "" : "s",
                   operands > wanted ? "put a pattern such as '*.json' in quotes"
                                     : "see headrace --help");
}

hr_status hr_arguments_parse(hr_arguments *out, const hr_command *command, int argc, char **argv,
                             hr_error *err)
{
    *out = (hr_arguments){.locations = (const char **)calloc((size_t)argc, sizeof(char *))};
    flag_table table = {0};
    hr_status rc = out->locations && build_table(&table, command)
                       ? scan(out, command, &table, argc, argv, err)
                       : hr_no_memory(err);
    free(table.for_getopt);
    free(table.flags);
    return rc;
}
