/* Tight loops for the usual conditions. Each gives the verdicts that testing row by row would. */
#include "plugin/filter.h"

#include <math.h>

/* The verdict for each outcome, at (less) + 2 * (equal) + 4 * (greater). */
typedef struct outcomes {
    uint8_t verdicts[8];
} outcomes;

#define VERDICT(of, x, y) (of).verdicts[((x) < (y)) + 2 * ((x) == (y)) + 4 * ((x) > (y))]

static outcomes outcomes_of(const hr_filter *comparison, unsigned if_equal)
{
    return (outcomes){{[0] = hr_verdict_for(comparison, HR_UNORDERED),
                       [1] = hr_verdict_for(comparison, HR_LESS),
                       [2] = hr_verdict_for(comparison, if_equal),
                       [4] = hr_verdict_for(comparison, HR_GREATER)}};
}

static void mark_nulls(uint8_t *restrict out, const uint8_t *restrict valid, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = valid[i] ? out[i] : HR_UNKNOWN;
}

static void mark_nulls_of(uint8_t *out, const hr_field *field, int64_t rows)
{
    uint8_t valid[HR_LANE_ROWS];
    for (int64_t first = 0; field->array->null_count && first < rows; first += HR_LANE_ROWS) {
        size_t count = (size_t)HR_MIN(rows - first, HR_LANE_ROWS);
        hr_load_validity(valid, field->type, field->array, field->first + first, count);
        mark_nulls(out + first, valid, count);
    }
}

#define DEFINE_SWEEP(name, type, pivot_type)                                                       \
    static void name(const hr_field *field, int64_t rows, outcomes of, pivot_type pivot,           \
                     uint8_t *restrict out)                                                        \
    {                                                                                              \
        const uint8_t *values = (const uint8_t *)field->array->buffers[1] +                        \
                                (field->array->offset + field->first) * sizeof(type);              \
        for (int64_t i = 0; i < rows; i++) {                                                       \
            type value;                                                                            \
            memcpy(&value, values + i * sizeof value, sizeof value);                               \
            out[i] = VERDICT(of, value, pivot);                                                    \
        }                                                                                          \
    }

DEFINE_SWEEP(sweep_int32, int32_t, int64_t)
DEFINE_SWEEP(sweep_int64, int64_t, int64_t)
DEFINE_SWEEP(sweep_double, double, double)

/* The pivot is a value of the column's own type with no other between it and the literal, so that
 * only the pivot itself needs an exact comparison. */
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

static bool sweep_column(const hr_filter *node, const hr_field *field, int64_t rows, uint8_t *out)
{
    const hr_type *type = field->type;
    const hr_value *literal = hr_literal_for(node->args[1], hr_family_of_type(type));
    hr_value pivot;
    if (!literal || !find_pivot(&pivot, type, literal))
        return false;
    outcomes of = outcomes_of(node, hr_compare(&pivot, literal));
    if (type->kind == HR_KIND_FLOAT)
        sweep_double(field, rows, of, pivot.real, out);
    else
        (type->width == 4 ? sweep_int32 : sweep_int64)(field, rows, of, pivot.integer, out);
    mark_nulls_of(out, field, rows);
    return true;
}

static uint8_t verdict_if_absent(const hr_filter *in, hr_family family)
{
    return in->families >> family & 1 ? HR_FALSE : HR_UNKNOWN;
}

static hr_bytes string_at(const hr_field *field, int64_t row)
{
    const struct ArrowArray *array = field->array;
    int64_t slot = array->offset + field->first + row;
    int64_t start = hr_load_int(array->buffers[1], field->type->width, slot);
    int64_t end = hr_load_int(array->buffers[1], field->type->width, slot + 1);
    const uint8_t *bytes = array->buffers[2] ? array->buffers[2] : "";
    return (hr_bytes){bytes + start, (size_t)(end - start)};
}

static void find_strings(const hr_filter *in, const hr_field *field, int64_t rows,
                         uint8_t *restrict out)
{
    const uint8_t verdicts[] = {verdict_if_absent(in, HR_FAMILY_STRING), HR_TRUE};
    hr_bytes last = string_at(field, rows - 1);
    uint64_t word;
    for (int64_t row = 0; row < rows; row++)
        out[row] = verdicts[hr_ordinal_of_bytes(&in->strings, string_at(field, row),
                                                last.data + last.size, &word)
                                ->number != 0];
}

static void compare_strings(const hr_filter *node, const hr_field *field, int64_t rows,
                            uint8_t *restrict out)
{
    outcomes of = outcomes_of(node, HR_EQUAL);
    hr_bytes literal = node->args[1]->value.bytes;
    bool only_equality = of.verdicts[1] == of.verdicts[4];
    for (int64_t row = 0; row < rows; row++) {
        hr_bytes text = string_at(field, row);
        size_t shared =
            only_equality && text.size != literal.size ? 0 : HR_MIN(text.size, literal.size);
        int order = shared ? *text.data - *literal.data : 0;
        if (shared > 1 && !order)
            order = memcmp(text.data, literal.data, shared);
        int64_t by_size = (int64_t)text.size - (int64_t)literal.size;
        int64_t difference = order * ((int64_t)1 << 40) + by_size;
        out[row] = VERDICT(of, difference, 0);
    }
}

static bool sweep_strings(const hr_filter *node, const hr_field *field, int64_t rows, uint8_t *out)
{
    if (node->op == HR_FILTER_IN) {
        find_strings(node, field, rows, out);
    } else if (node->args[1]->op != HR_FILTER_LITERAL ||
               node->args[1]->value.kind != HR_VALUE_STRING) {
        return false;
    } else if (node->op == HR_FILTER_COMPARE) {
        compare_strings(node, field, rows, out);
    } else {
        for (int64_t row = 0; row < rows; row++)
            out[row] = hr_like(string_at(field, row), node->args[1]->value.bytes) * HR_TRUE;
    }
    mark_nulls_of(out, field, rows);
    return true;
}

static void sweep_nulls(const hr_field *field, int64_t rows, uint8_t *out)
{
    hr_load_validity(out, field->type, field->array, field->first, (size_t)rows);
    for (int64_t i = 0; i < rows; i++)
        out[i] = out[i] ? HR_FALSE : HR_TRUE;
}

static void find_numbers(const hr_filter *in, hr_lane *lane, uint8_t *restrict out)
{
    const uint8_t verdicts[] = {verdict_if_absent(in, HR_FAMILY_NUMBER), HR_TRUE};
    const hr_ordinals members = lane->real ? in->reals : in->integers;
    for (size_t i = 0; lane->real && i < lane->count; i++)
        lane->reals[i] += 0.0; /* -0.0 becomes 0.0 */
    for (size_t i = 0; i < lane->count; i++)
        out[i] =
            verdicts[hr_ordinal_of_word(&members, (uint64_t)lane->integers[i], 8)->number != 0];
}

static unsigned compare_lanes(outcomes of, hr_lane *a, hr_lane *b, uint8_t *restrict out)
{
    size_t count = a->count;
    unsigned flaws = a->real != b->real ? hr_lane_make_real(a) | hr_lane_make_real(b) : 0;
    if (a->real)
        for (size_t i = 0; i < count; i++)
            out[i] = VERDICT(of, a->reals[i], b->reals[i]);
    else
        for (size_t i = 0; i < count; i++)
            out[i] = VERDICT(of, a->integers[i], b->integers[i]);
    mark_nulls(out, b->valid, count);
    return flaws;
}

/* Gives up where 64 bits or a double fall short of the exact result. */
static bool sweep_lanes(const hr_filter *node, const hr_batch *batch, uint8_t *out)
{
    bool in = node->op == HR_FILTER_IN;
    if (!hr_lanes_of(node->args[0], batch) ||
        (in ? !node->integers.slots
            : node->op != HR_FILTER_COMPARE || !hr_lanes_of(node->args[1], batch)))
        return false;
    outcomes of = outcomes_of(node, HR_EQUAL);
    hr_lane a, b;
    unsigned flaws = 0;
    for (int64_t first = 0; !flaws && first < batch->array.length; first += HR_LANE_ROWS) {
        flaws = hr_lane_calculate(&a, node->args[0], batch, first);
        if (in) {
            find_numbers(node, &a, out + first);
        } else {
            flaws |= hr_lane_calculate(&b, node->args[1], batch, first);
            flaws |= compare_lanes(of, &a, &b, out + first);
        }
        mark_nulls(out + first, a.valid, a.count);
    }
    return !flaws;
}

bool hr_filter_sweep(const hr_filter *node, const hr_batch *batch, uint8_t *out)
{
    const hr_filter *tested = node->args[0];
    int64_t rows = batch->array.length;
    if (node->op == HR_FILTER_IN && node->n_args == 1)
        return false;
    hr_field field =
        tested->n_path ? hr_field_of(batch, tested->path, tested->n_path) : (hr_field){0};
    if (!field.type || field.n_path || field.type->marker || field.type->kind >= HR_KIND_DICTIONARY)
        return sweep_lanes(node, batch, out);
    if (node->op == HR_FILTER_IS_NULL) {
        sweep_nulls(&field, rows, out);
        return true;
    }
    if (field.type->kind == HR_KIND_STRING && field.type->layout == HR_LAYOUT_OFFSETS)
        return sweep_strings(node, &field, rows, out);
    return (node->op == HR_FILTER_COMPARE && node->args[1]->op == HR_FILTER_LITERAL &&
            sweep_column(node, &field, rows, out)) ||
           sweep_lanes(node, batch, out);
}

static void add_member(hr_ordinals *members, hr_bytes key)
{
    uint64_t word;
    hr_ordinal_slot *slot = hr_ordinal_of_bytes(members, key, key.data + key.size, &word);
    if (!slot->number)
        hr_ordinal_add(members, slot, word, key);
}

/* False for a number that neither form stands for. */
static bool add_number(hr_filter *in, const hr_value *number)
{
    bool is_real = number->kind == HR_VALUE_DOUBLE;
    if (!is_real && number->kind != HR_VALUE_INT32 && number->kind != HR_VALUE_INT64)
        return false;
    double real = hr_nearest_double(number) + 0.0;
    int64_t integer = !is_real                           ? number->integer
                      : real >= -0x1p63 && real < 0x1p63 ? (int64_t)real
                                                         : 0;
    if (is_real || hr_fits_double(integer))
        add_member(&in->reals, (hr_bytes){(uint8_t *)&real, sizeof real});
    if (!is_real || (double)integer == real)
        add_member(&in->integers, (hr_bytes){(uint8_t *)&integer, sizeof integer});
    return true;
}

hr_status hr_index_members(hr_filter *in, hr_error *err)
{
    /* With nearly all slots free, a search for another value ends at its first. */
    size_t room = HR_MAX(in->n_members, HR_MIN(in->n_members * 64, 1024));
    if (!hr_ordinals_reserve(&in->integers, room) || !hr_ordinals_reserve(&in->reals, room) ||
        !hr_ordinals_reserve(&in->strings, room))
        return hr_no_memory(err);
    bool plain = true;
    for (const hr_value *member = in->members; member < in->members + in->n_members; member++) {
        if (hr_family_of(member) == HR_FAMILY_STRING)
            add_member(&in->strings, member->bytes);
        else if (hr_family_of(member) == HR_FAMILY_NUMBER)
            plain &= add_number(in, member);
    }
    if (!plain)
        hr_ordinals_clear(&in->integers);
    return hr_buf_status(&in->strings.long_keys, err);
}
