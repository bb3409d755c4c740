/* Tests the rows of a batch, one condition at a time. */
#include "plugin/filter.h"

#include <math.h>

#include "codec/arrow.h"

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

static uint8_t verdict_for(const hr_filter *comparison, unsigned outcome)
{
    return outcome ? verdict_of(comparison->accepts & outcome) : HR_UNKNOWN;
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
        *out = verdict_for(node, literal ? hr_compare(&value, literal) : 0);
    } else {
        HR_TRY(value_at(&args[1], row, &other, err));
        *out = verdict_for(node, hr_compare(&value, &other));
    }
    return HR_OK;
}

/* A column against a literal. The pivot is a value of the column's own type with no other between
 * it and the literal, so that only the pivot itself needs an exact comparison. */
typedef struct sweep {
    const struct ArrowArray *array;
    int64_t first, rows;
    uint8_t below, at, above, unordered;
} sweep;

#define DEFINE_SWEEP(name, type, pivot_type)                                                       \
    static void name(sweep over, pivot_type pivot, uint8_t *restrict out)                          \
    {                                                                                              \
        const uint8_t *values =                                                                    \
            (const uint8_t *)over.array->buffers[1] + over.first * sizeof(type);                   \
        for (int64_t i = 0; i < over.rows; i++) {                                                  \
            type value;                                                                            \
            memcpy(&value, values + i * sizeof value, sizeof value);                               \
            uint8_t below = value<pivot, at = value == pivot, above = value> pivot;                \
            out[i] = (uint8_t)(below * over.below + at * over.at + above * over.above +            \
                               !(below | at | above) * over.unordered);                            \
        }                                                                                          \
    }

DEFINE_SWEEP(sweep_int32, int32_t, int64_t)
DEFINE_SWEEP(sweep_int64, int64_t, int64_t)
DEFINE_SWEEP(sweep_double, double, double)

static void sweep_strings(sweep over, hr_bytes pivot, uint8_t *restrict out)
{
    const uint8_t *bytes = over.array->buffers[2];
    for (int64_t i = 0; i < over.rows; i++) {
        int64_t start = hr_load_int(over.array->buffers[1], 4, over.first + i);
        size_t size = (size_t)(hr_load_int(over.array->buffers[1], 4, over.first + i + 1) - start);
        bool sizes_tell = !size || (size != pivot.size && over.below == over.above);
        int order = sizes_tell ? 0 : memcmp(bytes + start, pivot.data, HR_MIN(size, pivot.size));
        order = order ? order : (size > pivot.size) - (size < pivot.size);
        out[i] = order < 0 ? over.below : order ? over.above : over.at;
    }
}

static bool find_pivot(hr_value *pivot, const hr_type *type, const hr_value *literal)
{
    if (type->kind == HR_KIND_TIMESTAMP) {
        *pivot = (hr_value){.kind = HR_VALUE_TIMESTAMP, .scale = type->scale};
        pivot->integer =
            literal->integer / hr_power_of_ten[HR_MAX(literal->scale - type->scale, 0)];
        return hr_rescale(&pivot->integer, HR_MIN(literal->scale, type->scale), type->scale);
    }
    if (type->kind != HR_KIND_INT && type->kind != HR_KIND_FLOAT)
        return false;
    double real = hr_nearest_double(literal);
    if (type->kind == HR_KIND_FLOAT) {
        *pivot = (hr_value){.kind = HR_VALUE_DOUBLE, .real = real};
        return type->width == 8 && !isnan(real);
    }
    bool small = fabs(real) < 0x1p52;
    *pivot = small ? (hr_value){.kind = HR_VALUE_INT64, .integer = (int64_t)real} : *literal;
    return type->width >= 4 && pivot->kind == HR_VALUE_INT64;
}

/* False if this comparison has no loop of its own. */
static bool try_sweep(const hr_filter *node, const hr_field *field, int64_t rows, uint8_t *out)
{
    const hr_type *type = field->type;
    if (node->op != HR_FILTER_COMPARE || node->args[1]->op != HR_FILTER_LITERAL || !type ||
        field->n_path || type->marker)
        return false;
    const hr_value *literal = hr_literal_for(node->args[1], hr_family_of_type(type));
    bool strings =
        type->kind == HR_KIND_STRING && type->layout == HR_LAYOUT_OFFSETS && type->width == 4;
    hr_value pivot;
    if (!literal || !(strings || find_pivot(&pivot, type, literal)))
        return false;
    sweep over = {.array = field->array,
                  .first = field->array->offset + field->first,
                  .rows = rows,
                  .below = verdict_for(node, HR_LESS),
                  .at = verdict_for(node, strings ? HR_EQUAL : hr_compare(&pivot, literal)),
                  .above = verdict_for(node, HR_GREATER),
                  .unordered = verdict_for(node, HR_UNORDERED)};
    if (strings)
        sweep_strings(over, literal->bytes, out);
    else if (type->kind == HR_KIND_FLOAT)
        sweep_double(over, pivot.real, out);
    else
        (type->width == 4 ? sweep_int32 : sweep_int64)(over, pivot.integer, out);
    const void *valid = over.array->null_count ? over.array->buffers[0] : NULL;
    for (int64_t i = 0; valid && i < rows; i++)
        out[i] = hr_bit(valid, over.first + i) ? out[i] : HR_UNKNOWN;
    return true;
}

static hr_status test_values(const hr_filter *node, const hr_batch *batch, uint8_t *out,
                             hr_error *err)
{
    operand args[2] = {0};
    int64_t rows = hr_batch_rows(batch);
    bool bound = bind(&args[0], node->args[0], batch) &&
                 (node->op != HR_FILTER_COMPARE || bind(&args[1], node->args[1], batch));
    hr_status rc = bound ? HR_OK : hr_no_memory(err);
    if (bound && !try_sweep(node, &args[0].field, rows, out))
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

static hr_status keep_marked(hr_batch **out, const hr_batch *batch, const uint8_t *marks,
                             hr_error *err)
{
    const hr_arrow *arrow;
    struct ArrowSchema schema;
    struct ArrowArray all, kept;
    HR_TRY(hr_arrow_load(&arrow, err));
    HR_TRY(hr_batch_export(batch, &schema, &all, err));
    HR_TRY(arrow->filter(&kept, &schema, &all, marks, err));
    return hr_batch_new(out, batch->type, &kept, err);
}

hr_status hr_batch_keep(hr_batch **out, const hr_batch *batch, const uint8_t *verdicts,
                        hr_error *err)
{
    int64_t rows = hr_batch_rows(batch), kept = 0;
    for (int64_t i = 0; i < rows; i++)
        kept += verdicts[i] == HR_TRUE;
    if (!kept || kept == rows || !batch->type->n_children)
        return hr_batch_slice(out, batch, 0, kept, err);
    uint8_t *marks = calloc((size_t)rows / 8 + 1, 1);
    if (!marks)
        return hr_no_memory(err);
    for (int64_t i = 0; i < rows; i++)
        marks[i / 8] |= (uint8_t)((verdicts[i] == HR_TRUE) << i % 8);
    hr_status rc = keep_marked(out, batch, marks, err);
    free(marks);
    return rc;
}
