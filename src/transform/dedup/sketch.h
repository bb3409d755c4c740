/* What both kinds of deduplication pass to the engine: sketches, marks and the rows that stay. */
#ifndef HR_SKETCH_H
#define HR_SKETCH_H

#include "plugin/context.h"
#include "transform/text/column.h"

/* Rows of a key and a record. A record's size is a multiple of 8. */
typedef struct hr_sketches {
    hr_batch *batch;
    int64_t *keys;
    uint8_t *records;
    size_t record_size;
    int64_t count;
} hr_sketches;

/* Makes room for `most` rows. */
hr_status hr_sketches_new(hr_sketches *out, int64_t most, size_t record_size, hr_error *err);

/* Returns the record to fill. */
static inline void *hr_sketches_add(hr_sketches *sketches, int64_t key)
{
    sketches->keys[sketches->count] = key;
    return sketches->records + (size_t)sketches->count++ * sketches->record_size;
}

/* Emits the rows that were added if `rc` is HR_OK, and frees them either way. */
hr_status hr_sketches_emit(hr_sketches *sketches, hr_status rc, hr_step *step, hr_error *err);
/* A view of a batch that a judge was given. */
hr_sketches hr_sketches_of(const hr_batch *batch);

static inline const void *hr_sketch_record(const hr_sketches *sketches, int64_t row)
{
    return sketches->records + (size_t)row * sketches->record_size;
}

static inline void hr_mark(hr_buf *places, int64_t place)
{
    hr_buf_put(places, &place, sizeof place);
}

/* Emits the places, and empties them. */
hr_status hr_marks_emit(hr_buf *places, hr_step *step, hr_error *err);
/* Emits the rows of `in` that are `marked`, or those that are not, and says how many. */
hr_status hr_emit_chosen(hr_step *step, const hr_batch *in, bool marked, int64_t *count,
                         hr_error *err);
/* Nulls are never duplicates, and the summary says how many there were. */
void hr_count_nulls(hr_step *step, const hr_text_column *texts, int64_t rows);

#endif
