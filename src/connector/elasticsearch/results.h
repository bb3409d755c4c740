/* The replies to _bulk and _mget, item by item and with no tree. */
#ifndef HR_SEARCH_RESULTS_H
#define HR_SEARCH_RESULTS_H

#include "base/base.h"

/* The bytes are JSON text within the reply, a string's quotes included; empty when it has none. */
typedef struct hr_search_result {
    int64_t status;
    hr_bytes result, error, index, source;
} hr_search_result;

/* Fills exactly `count` results from a reply that is padded like a block. False for one that is
 * malformed, or has another number of them. */
bool hr_search_results_read(hr_bytes reply, hr_search_result *out, size_t count);

#endif
