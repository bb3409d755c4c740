/* The MongoDB connector's tables. */
#ifndef HR_MONGODB_H
#define HR_MONGODB_H

#include <headrace.h>

extern const hr_source_ops hr_mongodb_source;
extern const hr_sink_ops hr_mongodb_sink;

#endif
