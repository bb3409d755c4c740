/* Tests the rows of a batch, one condition at a time. */
#include "plugin/filter.h"

#include "codec/gather.h"

/* A value of the filter, tied to one batch. */
typedef struct operand {
    const hr_filter *node;
    hr_field field;
    hr_finder finder;
    struct operand *args;
} operand;

static bool bind(operand *out, const hr_filter *node, const hr_batch *batch)
{
    *out = (operand){.node = node};
    if (node->op == HR_FILTER_COLUMN)
        out->field = hr_field_of(batch, node->path, node->n_path);
    return node->op != HR_FILTER_CALCULATE ||
           ((out->args = calloc(2, sizeof *out->args)) &&
            bind(&out->args[0], node->args[0], batch) && bind(&out->args[1], node->args[1], batch));
}

static void unbind(operand *bound)
{
    for (size_t i = 0; bound->args && i < 2; i++)
        unbind(&bound->args[i]);
    free(bound->args);
    hr_finder_free(&bound->finder);
}

static hr_status value_at(operand *bound, int64_t row, hr_value *out, hr_error *err)
{
    if (bound->node->op == HR_FILTER_COLUMN)
        return hr_field_at(&bound->finder, &bound->field, row, out, err);
    *out = bound->node->value;
    if (bound->node->op == HR_FILTER_LITERAL)
        return HR_OK;
    hr_value a, b;
    HR_TRY(value_at(&bound->args[0], row, &a, err));
    HR_TRY(value_at(&bound->args[1], row, &b, err));
    *out = hr_calculate(bound->node->arithmetic, &a, &b);
    return HR_OK;
}

static uint8_t verdict_of(bool holds)
{
    return holds ? HR_TRUE : HR_FALSE;
}

static uint8_t test_membership(const hr_filter *in, const hr_value *value)
{
    hr_family family = hr_family_of(value);
    if (family >= HR_FAMILY_OTHER)
        return in->n_args > 1 ? HR_UNKNOWN : HR_FALSE;
    if (bsearch(value, in->members, in->n_members, sizeof *value, hr_order_members))
        return HR_TRUE;
    return in->families >> family & 1 ? HR_FALSE : HR_UNKNOWN;
}

static hr_status test_row(const hr_filter *node, operand *args, int64_t row, uint8_t *out,
                          hr_error *err)
{
    hr_value value, other;
    HR_TRY(value_at(&args[0], row, &value, err));
    hr_family family = hr_family_of(&value);
    if (node->op == HR_FILTER_IS_NULL) {
        *out = verdict_of(family == HR_FAMILY_NULL);
    } else if (node->op == HR_FILTER_IN) {
        *out = test_membership(node, &value);
    } else if (node->op == HR_FILTER_LIKE) {
        *out = family == HR_FAMILY_STRING
                   ? verdict_of(hr_like(value.bytes, node->args[1]->value.bytes))
                   : HR_UNKNOWN;
    } else if (node->args[1]->op == HR_FILTER_LITERAL) {
        const hr_value *literal = hr_literal_for(node->args[1], family);
        *out = hr_verdict_for(node, literal ? hr_compare(&value, literal) : 0);
    } else {
        HR_TRY(value_at(&args[1], row, &other, err));
        *out = hr_verdict_for(node, hr_compare(&value, &other));
    }
    return HR_OK;
}

static hr_status test_values(const hr_filter *node, const hr_batch *batch, uint8_t *out,
                             hr_error *err)
{
    if (hr_filter_sweep(node, batch, out))
        return HR_OK;
    operand args[2] = {0};
    int64_t rows = hr_batch_rows(batch);
    bool bound = bind(&args[0], node->args[0], batch) &&
                 (node->op != HR_FILTER_COMPARE || bind(&args[1], node->args[1], batch));
    hr_status rc = bound ? HR_OK : hr_no_memory(err);
    for (int64_t row = 0; rc == HR_OK && row < rows; row++)
        rc = test_row(node, args, row, &out[row], err);
    unbind(&args[0]);
    unbind(&args[1]);
    return rc == HR_DATA ? hr_error_at(err, "a JSON column that the filter reads") : rc;
}

static void combine(hr_filter_op op, uint8_t *restrict out, const uint8_t *restrict next,
                    size_t rows)
{
    for (size_t i = 0; i < rows; i++)
        out[i] = op == HR_FILTER_AND ? HR_MIN(out[i], next[i]) : HR_MAX(out[i], next[i]);
}

static hr_status test(const hr_filter *node, const hr_batch *batch, uint8_t *out, hr_error *err)
{
    if (node->op >= HR_FILTER_COMPARE)
        return test_values(node, batch, out, err);
    size_t rows = (size_t)hr_batch_rows(batch);
    HR_TRY(test(node->args[0], batch, out, err));
    if (node->op == HR_FILTER_NOT || node->op == HR_FILTER_IS_NOT_TRUE) {
        for (size_t i = 0; i < rows; i++)
            out[i] = node->op == HR_FILTER_NOT ? HR_TRUE - out[i] : verdict_of(out[i] != HR_TRUE);
        return HR_OK;
    }
    uint8_t *next = calloc(rows, 1);
    hr_status rc = next ? HR_OK : hr_no_memory(err);
    for (size_t i = 1; rc == HR_OK && i < node->n_args; i++)
        if ((rc = test(node->args[i], batch, next, err)) == HR_OK)
            combine(node->op, out, next, rows);
    free(next);
    return rc;
}

hr_status hr_filter_test(const hr_filter *filter, const hr_batch *batch, hr_buf *verdicts,
                         hr_error *err)
{
    size_t rows = (size_t)hr_batch_rows(batch);
    verdicts->size = 0;
    if (!hr_buf_reserve(verdicts, rows + 1))
        return hr_no_memory(err);
    verdicts->size = rows;
    return rows ? test(filter, batch, verdicts->data, err) : HR_OK;
}

hr_status hr_batch_keep(hr_batch **out, const hr_batch *batch, const uint8_t *verdicts,
                        hr_error *err)
{
    int64_t rows = hr_batch_rows(batch);
    if (rows > UINT32_MAX)
        return hr_fail(err, HR_DATA, "a batch has over 2^32 rows; use smaller batches");
    uint32_t kept = 0;
    for (int64_t i = 0; i < rows; i++)
        kept += verdicts[i] == HR_TRUE;
    if (!kept || kept == rows)
        return hr_batch_slice(out, batch, 0, kept, err);
    hr_pick *picks = malloc(((size_t)kept + 1) * sizeof *picks), *next = picks;
    if (!picks)
        return hr_no_memory(err);
    for (int64_t i = 0; i < rows; i++) {
        *next = (hr_pick){.row = (uint32_t)i};
        next += verdicts[i] == HR_TRUE;
    }
    hr_status rc = hr_gather(out, (hr_batch *const *)&batch, 1, picks, kept, NULL, err);
    free(picks);
    return rc;
}
