/* The blocks of one split: retried, and fetched ahead of their use when the source is remote. */
#ifndef HR_FETCH_H
#define HR_FETCH_H

#include "engine/run.h"

typedef struct hr_fetcher hr_fetcher;

/* `scan` and `split` outlive the fetcher. */
hr_status hr_fetcher_open(hr_fetcher **out, hr_run *run, const hr_scan *scan, hr_bytes split,
                          hr_error *err);
hr_status hr_fetcher_next(hr_fetcher *fetcher, hr_block *out, hr_error *err);
/* Leaves `place` empty if the source cannot tell. */
void hr_fetcher_locate(hr_fetcher *fetcher, const hr_block *block, size_t offset, char *place,
                       size_t size);
/* Every block that it gave must have been released. */
void hr_fetcher_close(hr_fetcher *fetcher);

size_t hr_block_bytes(const hr_block *block);
void hr_block_release(hr_block *block);

#endif
