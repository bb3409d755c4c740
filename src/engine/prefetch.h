/* Pulls batches on a thread of its own, ahead of whoever takes them. */
#ifndef HR_PREFETCH_H
#define HR_PREFETCH_H

#include "engine/deal.h"

typedef struct hr_prefetcher hr_prefetcher;

/* It stays one batch ahead, and further until it holds both `rows` and `bytes`. */
hr_status hr_prefetcher_open(hr_prefetcher **out, hr_pull_fn *pull, void *input, int64_t rows,
                             size_t bytes, hr_error *err);
/* Waits briefly. False if nothing came; else *out is a batch, or NULL at the end or on a failure,
 * which `err` tells apart. */
bool hr_prefetcher_poll(hr_prefetcher *prefetcher, hr_batch **out, hr_error *err);
/* Waits for a pull in progress, so cancel that first. */
void hr_prefetcher_close(hr_prefetcher *prefetcher);

#endif
