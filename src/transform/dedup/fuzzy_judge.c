/* The judge of fdedup. A bucket is the rows that agree in one band. From its longest row down, each
 * is marked if it is like one that was kept before it.
 *
 * A huge bucket is settled whenever WINDOW rows wait, and only its best KEEPERS are compared with
 * and carried on. Both are constants, so the result depends on the rows alone, and a row costs a
 * bounded time. */
#include "transform/dedup/fuzzy.h"

#define WINDOW 4096
#define KEEPERS 256

typedef struct judge {
    const hr_fuzzy *fuzzy;
    int64_t key;
    hr_buf bucket; /* of candidates */
    bool crowded;  /* some of its rows will not be compared */
    int64_t crowded_buckets;
    hr_buf marks;
} judge;

static hr_status open_judge(void *fuzzy, hr_step *step, void **state, hr_error *err)
{
    (void)step;
    judge *self = *state = malloc(sizeof *self);
    if (!self)
        return hr_no_memory(err);
    *self = (judge){.fuzzy = fuzzy};
    return HR_OK;
}

static void close_judge(void *state)
{
    judge *self = state;
    hr_buf_free(&self->bucket);
    hr_buf_free(&self->marks);
    free(self);
}

static int compare_candidates(const void *left, const void *right)
{
    const hr_candidate *a = left, *b = right;
    if (a->length != b->length)
        return a->length > b->length ? -1 : 1;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

static hr_candidate *candidate_at(const judge *self, size_t index)
{
    return (hr_candidate *)(self->bucket.data + index * self->fuzzy->record_size);
}

static bool is_duplicate(const judge *self, const hr_candidate *row, size_t keepers)
{
    const hr_fuzzy *fuzzy = self->fuzzy;
    for (size_t i = 0; i < keepers; i++) {
        const hr_candidate *keeper = candidate_at(self, i);
        if (keeper->place != row->place &&
            hr_similar(keeper->signature, row->signature, fuzzy->groups, fuzzy->least))
            return true;
    }
    return false;
}

/* Leaves only the keepers in the bucket. */
static void settle(judge *self)
{
    size_t size = self->fuzzy->record_size, count = self->bucket.size / size, keepers = 1;
    if (count < 2)
        return;
    qsort(self->bucket.data, count, size, compare_candidates);
    for (size_t i = 1; i < count; i++) {
        const hr_candidate *row = candidate_at(self, i);
        if (is_duplicate(self, row, keepers))
            hr_mark(&self->marks, row->place);
        else if (keepers < KEEPERS)
            memmove(candidate_at(self, keepers++), row, size);
        else
            self->crowded = true;
    }
    self->bucket.size = keepers * size;
}

static void end_bucket(judge *self)
{
    settle(self);
    self->bucket.size = 0;
    self->crowded_buckets += self->crowded;
    self->crowded = false;
}

static hr_status judge_rows(void *state, hr_step *step, const hr_batch *in, hr_error *err)
{
    judge *self = state;
    hr_sketches rows = hr_sketches_of(in);
    for (int64_t row = 0; row < rows.count; row++) {
        if (rows.keys[row] != self->key) {
            if (self->bucket.size)
                end_bucket(self);
            self->key = rows.keys[row];
            /* Most rows are alone in their bucket. */
            if (row + 1 < rows.count && rows.keys[row + 1] != self->key)
                continue;
        }
        hr_buf_put(&self->bucket, hr_sketch_record(&rows, row), rows.record_size);
        if (self->bucket.size == WINDOW * rows.record_size)
            settle(self);
    }
    HR_TRY(hr_buf_status(&self->bucket, err));
    return hr_marks_emit(&self->marks, step, err);
}

static hr_status flush_judge(void *state, hr_step *step, hr_error *err)
{
    judge *self = state;
    end_bucket(self);
    if (self->crowded_buckets)
        hr_step_count(step, "crowded_buckets", self->crowded_buckets);
    return hr_marks_emit(&self->marks, step, err);
}

const hr_transform_ops hr_fuzzy_judge = {
    .open = open_judge, .apply = judge_rows, .flush = flush_judge, .close = close_judge};
