/* What the files of the CSV format share. */
#ifndef HR_FILES_CSV_READER_H
#define HR_FILES_CSV_READER_H

#include "codec/csv_layout.h"
#include "connector/files/format.h"

/* `path` tells which delimiter is likely. */
hr_status hr_csv_options_of(hr_csv_options *out, const hr_options *options, const char *path,
                            hr_error *err);

/* The format's reader, for `given` in place of the piece's options. */
hr_status hr_csv_open(void **out, const hr_piece *piece, const hr_csv_options *given,
                      size_t block_bytes, hr_buffers *buffers, hr_error *err);
hr_status hr_csv_next(void *state, hr_block *out, hr_error *err);
/* After the first block: false for a file that is recoded, or whose lines only its reader counts.
 */
bool hr_csv_is_divisible(const void *state);
void hr_csv_close(void *state);
void hr_csv_locate(const hr_piece *piece, const hr_block *block, size_t offset, char *place,
                   size_t size);

hr_status hr_csv_cut(const hr_piece *whole, const hr_scan *scan, hr_planner *planner,
                     hr_error *err);

#endif
