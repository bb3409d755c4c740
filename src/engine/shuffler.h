/* Shuffles a stream of rows within a buffer, at a cost per row that does not depend on its size.
 *
 * Rows are taken a window at a time. A random half of each window waits for the next, and the other
 * half is shuffled with those that waited. So no row is held for more than two windows, and the
 * order depends on the seed and on row numbers alone. */
#ifndef HR_SHUFFLER_H
#define HR_SHUFFLER_H

#include "codec/gather.h"

/* Start from {.window = ..., .random = seed}. A window of 0 keeps the order. */
typedef struct hr_shuffler {
    size_t window;
    uint64_t random;
    hr_buf picks; /* those that waited, then the window so far */
    size_t waited;
} hr_shuffler;

/* These append the picks whose turn has come. A lack of memory shows in `out`. */
void hr_shuffler_add(hr_shuffler *shuffler, const hr_pick *picks, size_t count, hr_buf *out);
/* After the last row. Frees the shuffler's memory. */
void hr_shuffler_drain(hr_shuffler *shuffler, hr_buf *out);

#endif
