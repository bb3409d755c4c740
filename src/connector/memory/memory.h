/* The source of batches that are already in memory. Its `user` is an hr_batches. */
#ifndef HR_MEMORY_H
#define HR_MEMORY_H

#include <headrace.h>

extern const hr_source_ops hr_memory_source;

#endif
