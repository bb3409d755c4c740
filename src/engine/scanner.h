/* Splits to batches: decoding, the given schema, the columns and the limit. */
#ifndef HR_SCANNER_H
#define HR_SCANNER_H

#include "engine/rejects.h"
#include "engine/task.h"

typedef struct hr_scanner hr_scanner;

/* Reads `count` of the order's splits from `first`, one after another, and keeps `tally` up to
 * date. Every argument outlives the scanner. NULL when memory is out. */
hr_scanner *hr_scanner_new(hr_run *run, const hr_order *order, size_t first, size_t count,
                           hr_rejects *rejects, hr_tally *tally);
/* Each batch is of the type tally->scanned then has, and may have no rows. When the job goes by
 * files, hr_piece_end follows each split. NULL after the last. */
hr_status hr_scanner_next(hr_scanner *scanner, hr_batch **out, hr_error *err);
/* Where the name of the file being read is kept. */
const char *const *hr_scanner_file(const hr_scanner *scanner);
void hr_scanner_free(hr_scanner *scanner);

#endif
