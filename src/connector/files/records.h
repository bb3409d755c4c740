/* Files of records that each start with their length. They are only cut into blocks here; the
 * engine decodes them. */
#ifndef HR_RECORDS_H
#define HR_RECORDS_H

#include "connector/files/feed.h"

typedef struct hr_framing {
    hr_block_kind kind;
    size_t head; /* the bytes that tell a record's size */
    /* The size of the whole record that has this head; 0 if the head is damaged. */
    size_t (*size_of)(const uint8_t *head);
    /* Names the record that starts at byte `start` and has `before` others before it in its piece.
     */
    void (*name)(const hr_piece *piece, int64_t before, int64_t start, char *place, size_t size);
    const char *damage; /* what a damaged head means, and what to do */
    bool numbered;      /* a block's position is `before`, not `start` */
} hr_framing;

/* The whole records at the start of `bytes`: adds their number to *count and returns their size. */
size_t hr_whole_records(const hr_framing *framing, hr_bytes bytes, int64_t *count);
/* Steps from the start of `piece` to the first record that is not before *offset, moves that to it
 * and counts the records passed. After damage, *offset is the file's size. */
hr_status hr_records_walk(const hr_framing *framing, const hr_piece *piece, int64_t *offset,
                          int64_t *count, hr_error *err);

/* These three are a format's. */
hr_status hr_records_open(void **out, const hr_framing *framing, const hr_piece *piece,
                          const hr_scan *scan, hr_buffers *buffers, hr_error *err);
hr_status hr_records_next(void *state, hr_block *out, hr_error *err);
void hr_records_close(void *state);

#endif
