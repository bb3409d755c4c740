#include "transform/text/annotate.h"

#include "transform/assemble.h"

/* All measures of a batch lie in one allocation: the validity they share, then each one's values.
 */
typedef struct sheet {
    hr_shared *owner;
    uint8_t *valid;
    size_t stride;
    int64_t rows, nulls;
} sheet;

static uint8_t *values_of(const sheet *results, size_t measure)
{
    return results->valid + (measure + 1) * results->stride;
}

static void set_bit(uint8_t *bits, int64_t index, bool value)
{
    bits[index >> 3] |= (uint8_t)(value << (index & 7));
}

static hr_status fill(sheet *results, const hr_annotator *annotator, void *state,
                      const hr_text_column *column, hr_error *err)
{
    results->stride = HR_ALIGN((size_t)results->rows * sizeof(double));
    size_t size = (annotator->n_measures + 1) * results->stride;
    if (!(results->valid = hr_arena_take(NULL, size, &results->owner)))
        return hr_no_memory(err);
    memset(results->valid, 0, size);
    for (int64_t row = 0; row < results->rows; row++) {
        hr_bytes text;
        if (!hr_text_column_at(column, row, &text)) {
            results->nulls++;
            continue;
        }
        double values[HR_MAX_MEASURES] = {0};
        if (!annotator->measure(state, text, values))
            return hr_no_memory(err);
        set_bit(results->valid, row, true);
        for (size_t i = 0; i < annotator->n_measures; i++) {
            void *out = values_of(results, i);
            if (*annotator->measures[i].format == 'g')
                ((double *)out)[row] = values[i];
            else if (*annotator->measures[i].format == 'l')
                ((int64_t *)out)[row] = (int64_t)values[i];
            else
                set_bit(out, row, values[i] != 0);
        }
    }
    return HR_OK;
}

static hr_status append_measure(hr_batch **batch, const sheet *results, const hr_measure *measure,
                                size_t index, hr_error *err)
{
    struct ArrowArray array;
    if (hr_array_new(&array, 2, 0, results->owner)) {
        array.length = results->rows;
        array.null_count = results->nulls;
        array.buffers[0] = results->nulls ? results->valid : NULL;
        array.buffers[1] = values_of(results, index);
    }
    return hr_batch_append(batch, hr_type_new(measure->name, measure->format), &array, err);
}

static hr_status without_measures(hr_batch **out, const hr_annotator *annotator, const hr_batch *in,
                                  hr_error *err)
{
    hr_assembly kept = {0};
    for (size_t i = 0; i < in->type->n_children; i++) {
        bool replaced = false;
        for (size_t k = 0; k < annotator->n_measures; k++)
            replaced |= strcmp(in->type->children[i]->name, annotator->measures[k].name) == 0;
        if (!replaced)
            hr_assembly_add(&kept, in, i, NULL);
    }
    return hr_assembly_finish(&kept, HR_OK, hr_batch_rows(in), in->type->facts, out, err);
}

hr_status hr_annotate(const hr_annotator *annotator, void *state, hr_step *step, const hr_batch *in,
                      hr_error *err)
{
    hr_text_column column;
    HR_TRY(hr_text_column_find(&column, in, annotator->column, annotator->option, err));
    sheet results = {.rows = hr_batch_rows(in)};
    hr_batch *out = NULL;
    hr_status rc = fill(&results, annotator, state, &column, err);
    if (rc == HR_OK)
        rc = without_measures(&out, annotator, in, err);
    for (size_t i = 0; rc == HR_OK && i < annotator->n_measures; i++)
        rc = append_measure(&out, &results, &annotator->measures[i], i, err);
    hr_shared_drop(results.owner);
    if (rc != HR_OK) {
        hr_batch_free(out);
        return rc;
    }
    hr_step_count(step, annotator->counter, results.rows);
    return hr_step_emit(step, out, err);
}
