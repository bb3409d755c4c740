/* CSV to columns.
 *
 * A block is read a few kilobytes at a time: first where its cells end, then one column after
 * another, so that each loop meets one type. As with documents, a type that widens under values
 * has the block read again. */
#ifndef HR_CSV_DECODE_H
#define HR_CSV_DECODE_H

#include "codec/csv_layout.h"
#include "codec/decode.h"

typedef struct hr_csv_decoder hr_csv_decoder;

/* What `decoding` points to must outlive it, but for the type. NULL when memory is out. */
hr_csv_decoder *hr_csv_decoder_new(const hr_decoding *decoding);
void hr_csv_decoder_free(hr_csv_decoder *decoder);

/* Decodes a block's first `most_rows`, and counts the rows of empty cells that it left out. */
hr_status hr_csv_decode(hr_csv_decoder *decoder, const hr_block *block, int64_t most_rows,
                        hr_arena *arena, hr_decoded *out, int64_t *empty_rows, hr_error *err);

#endif
