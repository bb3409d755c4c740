/* The source of batches that are already in memory. Its `user` is an hr_streams. */
#ifndef HR_MEMORY_H
#define HR_MEMORY_H

#include "column/batch.h"

/* The batches of some streams, end to end. */
typedef struct hr_streams {
    hr_batches batches;
    size_t *ends; /* of each stream, in `batches` */
    size_t count;
} hr_streams;

extern const hr_source_ops hr_memory_source;

#endif
