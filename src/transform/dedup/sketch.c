#include "transform/dedup/sketch.h"

#include <stdio.h>

#include "plugin/filter.h"
#include "transform/assemble.h"

hr_status hr_sketches_new(hr_sketches *out, int64_t most, size_t record_size, hr_error *err)
{
    *out = (hr_sketches){.record_size = record_size};
    char format[32];
    snprintf(format, sizeof format, "w:%zu", record_size);
    hr_type *type = hr_type_add(hr_type_add(hr_type_new("", "+s"), hr_type_new("key", "l")),
                                hr_type_new("record", format));
    struct ArrowArray array;
    bool ok = hr_array_new(&array, 1, 2, NULL) && type &&
              (out->keys = hr_array_of_values(array.children[0], most, sizeof *out->keys)) &&
              (out->records = hr_array_of_values(array.children[1], most, record_size));
    array.length = most;
    hr_status rc = hr_batch_finish(&out->batch, type, &array, ok, err);
    hr_type_free(type);
    return rc;
}

hr_status hr_sketches_emit(hr_sketches *sketches, hr_status rc, hr_step *step, hr_error *err)
{
    hr_batch *filled;
    if (rc == HR_OK && sketches->count &&
        (rc = hr_batch_slice(&filled, sketches->batch, 0, sketches->count, err)) == HR_OK)
        rc = hr_step_emit(step, filled, err);
    hr_batch_free(sketches->batch);
    *sketches = (hr_sketches){0};
    return rc;
}

hr_sketches hr_sketches_of(const hr_batch *batch)
{
    const struct ArrowArray *keys = batch->array.children[0], *records = batch->array.children[1];
    size_t size = (size_t)batch->type->children[1]->width;
    return (hr_sketches){.keys = (int64_t *)keys->buffers[1] + keys->offset,
                         .records = (uint8_t *)records->buffers[1] + (size_t)records->offset * size,
                         .record_size = size,
                         .count = hr_batch_rows(batch)};
}

hr_status hr_marks_emit(hr_buf *places, hr_step *step, hr_error *err)
{
    HR_TRY(hr_buf_status(places, err));
    if (!places->size)
        return HR_OK;
    hr_type *type = hr_type_new("place", "l");
    struct ArrowArray array;
    void *values =
        hr_array_of_values(&array, (int64_t)(places->size / sizeof(int64_t)), sizeof(int64_t));
    if (!values || !type) {
        hr_array_release(&array);
        hr_type_free(type);
        return hr_no_memory(err);
    }
    memcpy(values, places->data, places->size);
    places->size = 0;
    hr_batch *batch;
    hr_status rc = hr_column_of_array(&batch, type, &array, err);
    hr_type_free(type);
    return rc == HR_OK ? hr_step_emit(step, batch, err) : rc;
}

hr_status hr_emit_chosen(hr_step *step, const hr_batch *in, bool marked, int64_t *count,
                         hr_error *err)
{
    int64_t rows = hr_batch_rows(in);
    uint8_t *verdicts = malloc((size_t)rows + 1);
    if (!verdicts)
        return hr_no_memory(err);
    for (int64_t row = 0; row < rows; row++)
        verdicts[row] = hr_step_marked(step, row) == marked ? HR_TRUE : HR_FALSE;
    hr_batch *chosen;
    hr_status rc = hr_batch_keep(&chosen, in, verdicts, err);
    free(verdicts);
    HR_TRY(rc);
    *count = hr_batch_rows(chosen);
    return hr_step_emit(step, chosen, err);
}

void hr_count_nulls(hr_step *step, const hr_text_column *texts, int64_t rows)
{
    int64_t nulls = 0;
    for (int64_t row = 0; row < rows; row++)
        nulls += !hr_text_column_at(texts, row, &(hr_bytes){0});
    if (nulls)
        hr_step_count(step, "null_documents", nulls);
}
