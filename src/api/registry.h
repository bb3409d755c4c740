/* The one list of built-in plug-ins. */
#ifndef HR_REGISTRY_H
#define HR_REGISTRY_H

#include "engine/spec.h"

/* Each ends with NULL. */
extern const hr_source_ops *const hr_builtin_sources[];
extern const hr_sink_ops *const hr_builtin_sinks[];

/* NULL for an unknown scheme. */
const hr_source_ops *hr_builtin_source_for(const char *location);
const hr_sink_ops *hr_builtin_sink_for(const char *location);

/* `catalog` starts zeroed, and must be cleared also on failure. */
hr_status hr_catalog_fill(hr_catalog *catalog, hr_error *err);
hr_status hr_catalog_add_source(hr_catalog *catalog, const hr_source_ops *ops, void *user,
                                hr_error *err);
hr_status hr_catalog_add_sink(hr_catalog *catalog, const hr_sink_ops *ops, void *user,
                              hr_error *err);
hr_status hr_catalog_add_transform(hr_catalog *catalog, const hr_transform_ops *ops, void *user,
                                   hr_error *err);
void hr_catalog_clear(hr_catalog *catalog);

#endif
