/* Where the lines of a text file are. */
#ifndef HR_LINES_H
#define HR_LINES_H

#include "connector/files/format.h"

/* The longest line or document. */
#define HR_RECORD_LIMIT (256 * HR_MIB)

/* Moves *offset to the first start of a line that is not before it, or to the end of the file. It
 * stays put when that is further than the limit; the line's own reader then fails. */
hr_status hr_line_align(const hr_piece *piece, int64_t *offset, hr_error *err);

/* Reads a file again to number its lines, going on from the last answer. Start from {0}. */
typedef struct hr_line_counter {
    const hr_piece *piece;
    hr_input *input;
    int64_t offset, newlines;
} hr_line_counter;

/* The line of the byte at `offset`, from 1. */
hr_status hr_line_number(hr_line_counter *counter, const hr_piece *piece, int64_t offset,
                         int64_t *out, hr_error *err);
void hr_line_counter_free(hr_line_counter *counter);

#endif
