/* A pipe can be read only once and by one thread, so it is copied to a file first. */
#ifndef HR_SPOOL_H
#define HR_SPOOL_H

#include "plugin/context.h"

/* `path` is NULL for standard input. The copy has no name: it goes when *out is closed. */
hr_status hr_spool(int *out, const char *path, hr_context *context, hr_error *err);

#endif
