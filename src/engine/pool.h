/* Batches whose rows wait to be picked. Each is freed with its last row. */
#ifndef HR_POOL_H
#define HR_POOL_H

#include "codec/gather.h"

/* Start from {0}. A pick's `batch` is the index of a slot. */
typedef struct hr_pool {
    struct hr_slot {
        hr_batch *batch; /* NULL in a free slot */
        int64_t rows;    /* not yet dropped */
    } *slots;
    size_t n_slots;
    hr_buf free_slots;
    hr_type *type; /* of all its batches */
} hr_pool;

/* Brings *batch and the batches held to one type. If that could change a value, it sets *lossy and
 * leaves them all as they are. */
hr_status hr_pool_widen(hr_pool *pool, hr_batch **batch, bool *lossy, hr_error *err);
/* Takes over `batch`, also on failure. It has rows, and has been widened. */
hr_status hr_pool_add(hr_pool *pool, hr_batch *batch, uint32_t *slot, hr_error *err);
void hr_pool_drop_rows(hr_pool *pool, uint32_t slot, int64_t rows);
void hr_pool_drop(hr_pool *pool, const hr_pick *picks, size_t count);
/* Copies the rows into a batch, and drops them. */
hr_status hr_pool_take(hr_pool *pool, const hr_pick *picks, size_t count, hr_batch **out,
                       hr_error *err);
void hr_pool_clear(hr_pool *pool);

#endif
