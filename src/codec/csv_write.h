/* Columns to CSV. A null is an empty cell, and an empty string a quoted one. */
#ifndef HR_CSV_WRITE_H
#define HR_CSV_WRITE_H

#include "codec/csv_layout.h"
#include "codec/writer.h"
#include "column/batch.h"

#define HR_PRINTED_DAYS 512

/* Set the first two fields and zero the rest. A lack of memory shows in out.failed. */
typedef struct hr_csv_writer {
    const hr_type *type; /* of every batch */
    uint8_t delimiter;

    hr_buf out;
    hr_buf scratch;
    hr_writer json;
    struct {
        int32_t days;
        char text[12];
    } printed_days[HR_PRINTED_DAYS];
} hr_csv_writer;

void hr_csv_writer_free(hr_csv_writer *writer);
void hr_csv_write_header(hr_csv_writer *writer);
/* Appends rows from *row on, until `out` has about `size` bytes. */
hr_status hr_csv_write_rows(hr_csv_writer *writer, const hr_batch *batch, int64_t *row, size_t size,
                            hr_error *err);
/* Appends the rows of a block that was written for a narrower type, as they are in this one. */
hr_status hr_csv_write_wider(hr_csv_writer *writer, const hr_block *block, hr_error *err);

bool hr_csv_needs_quotes(hr_bytes text, uint8_t delimiter);
/* `cell` is not empty. */
bool hr_csv_is_integer(hr_bytes cell);

#endif
