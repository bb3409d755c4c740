/* One pass over a search reply: each hit becomes a line of JSON, with its meta fields and those of
 * its `_source` side by side, and each value in the form that its mapping means. */
#ifndef HR_SEARCH_HITS_H
#define HR_SEARCH_HITS_H

#include "connector/elasticsearch/mapping.h"

/* What a reply says besides its hits. The bytes are JSON text within the reply, a string's quotes
 * included, ready to be put in the next request; empty when it has none. */
typedef struct hr_search_page {
    hr_bytes cursor;                             /* pit_id or _scroll_id */
    hr_bytes last_sort;                          /* the last hit's `sort`: an array */
    hr_bytes failures;                           /* _shards.failures: an array */
    int64_t shards, successful, skipped, failed; /* -1 when it does not say */
    bool timed_out, terminated_early;
    int64_t total; /* -1 when it does not say, or gives only a lower bound */
    int64_t hits;  /* the lines that were appended */
} hr_search_page;

/* For one thread at a time. */
typedef struct hr_search_hits hr_search_hits;

/* `mapping` outlives it. `meta` is the HR_SEARCH_META_* to keep. */
hr_status hr_search_hits_new(hr_search_hits **out, const hr_search_mapping *mapping, unsigned meta,
                             hr_error *err);
void hr_search_hits_free(hr_search_hits *hits);

/* `reply` is padded like a block, and `lines` is left so. HR_DATA for a reply that is malformed or
 * cut short, and for a hit that lacks a `_source` that is needed; `lines` then keeps its size. */
hr_status hr_search_hits_read(hr_search_hits *hits, hr_bytes reply, hr_buf *lines,
                              hr_search_page *page, hr_error *err);

#endif
