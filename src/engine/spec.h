/* A job's JSON, checked and tied to its plug-ins. */
#ifndef HR_SPEC_H
#define HR_SPEC_H

#include "codec/decode.h"
#include "engine/where.h"
#include "plugin/options.h"

extern const hr_option hr_job_options[];

/* The start that the three kinds of table share. */
typedef struct hr_plugin {
    const char *name;
    const char *const *schemes;
    const hr_option *options;
    const void *ops;
    void *user;
} hr_plugin;

/* The plug-ins of one kind that a job knows. A later one hides an earlier. */
typedef struct hr_plugins {
    hr_plugin *items;
    size_t count;
} hr_plugins;

typedef struct hr_catalog {
    hr_plugins sources, sinks, transforms;
} hr_catalog;

/* A plug-in with its checked options. */
typedef struct hr_part {
    hr_plugin plugin;
    json_t *options;
    unsigned traits; /* of a step */
} hr_part;

#define HR_TWO_PASSES (HR_TRANSFORM_NUMBERS | HR_TRANSFORM_MARKS)

typedef struct hr_spec {
    json_t *options; /* the job's own */
    hr_part source;  /* `plugin.ops` is NULL when there is none */
    hr_part *sinks;
    size_t n_sinks;
    hr_part rejects; /* a sink; likewise */
    hr_on_error on_error;

    /* After an exchange, `source` is that step, and all else here is of the last stage alone. */
    bool staged;
    bool spooled;     /* the exchange is not the job's own: it only gathers the job's rows */
    bool between;     /* or those that a step of two passes could not be given twice */
    size_t n_earlier; /* the steps before it */

    /* The leading steps, which the scan does itself. */
    hr_type *schema;      /* given by the user, cut to `columns`; or NULL */
    const char **columns; /* NULL for all */
    size_t n_columns;
    hr_where where;
    int64_t limit;

    hr_part *steps; /* the others */
    size_t n_steps;
} hr_spec;

/* NULL for none. */
const hr_plugin *hr_plugin_named(const hr_plugins *plugins, const char *name);
/* The plug-in for a location; a path is for the one named "files". NULL for an unknown scheme. */
const hr_plugin *hr_plugin_for(const hr_plugins *plugins, const char *location);

/* Checks the options in `json` against the plug-in's. `role` is "source", "sink" or "step". */
hr_status hr_part_check(hr_part *part, const hr_plugin *plugin, const json_t *json,
                        const char *role, hr_error *err);

/* `spec` starts zeroed, and must be cleared also on failure. */
hr_status hr_spec_read(hr_spec *spec, const json_t *job, const hr_catalog *catalog, hr_error *err);
/* Makes all that it has read an earlier stage, whose rows are gathered before any is passed on. */
hr_status hr_spec_spool(hr_spec *spec, const json_t *job, const hr_catalog *catalog, hr_error *err);
void hr_spec_clear(hr_spec *spec);

#endif
