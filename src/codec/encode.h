/* Columns to documents. A batch of whole documents gives those documents. */
#ifndef HR_ENCODE_H
#define HR_ENCODE_H

#include "codec/writer.h"
#include "column/batch.h"

/* The row as one value: a struct of its columns, or the document that it holds. */
void hr_row_value(hr_value *out, const hr_batch *batch, int64_t row);
/* Appends one row as a document. On HR_DATA the message names the field, and nothing is added. */
hr_status hr_encode_row(hr_writer *writer, const hr_batch *batch, int64_t row, hr_error *err);
/* Appends every row as a line of relaxed Extended JSON. With `plain`, what JSON has no type for
 * (a time, an ObjectId, bytes) is a string instead of a {"$date": ...}. */
hr_status hr_encode_json_lines(hr_buf *out, const hr_batch *batch, bool plain, hr_error *err);

#endif
