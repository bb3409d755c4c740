/* A feature in the embedded store. */
#ifndef HR_FEATURE_H
#define HR_FEATURE_H

#include <headrace.h>

extern const hr_source_ops hr_feature_source;
extern const hr_sink_ops hr_feature_sink;

#endif
