/* Reads a split's pieces one after another. The calls are those of a source's reader. */
#ifndef HR_SPLIT_READER_H
#define HR_SPLIT_READER_H

#include "connector/files/labels.h"

/* Fills in what a split does not hold: the store of the piece's root, its context and options. */
typedef hr_status hr_place_fn(void *user, size_t root, hr_piece *piece, hr_error *err);

hr_status hr_split_open(void **out, const hr_scan *scan, hr_bytes split,
                        const hr_labelling *labelling, hr_place_fn *place, void *user,
                        hr_error *err);
hr_status hr_split_next(void *state, hr_block *out, hr_error *err);
void hr_split_locate(void *state, const hr_block *block, size_t offset, char *place, size_t size);
void hr_split_close(void *state);

#endif
