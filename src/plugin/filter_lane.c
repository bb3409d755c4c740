/* Arithmetic on plain numbers, a lane at a time. */
#include "plugin/filter.h"

#include <math.h>

#define EXACT_LIMIT 0x1p53

hr_lanes hr_lanes_of(const hr_filter *node, const hr_batch *batch)
{
    if (node->op == HR_FILTER_LITERAL) {
        hr_value_kind kind = node->value.kind;
        return kind == HR_VALUE_DOUBLE                            ? HR_LANES_REAL
               : kind == HR_VALUE_INT32 || kind == HR_VALUE_INT64 ? HR_LANES_INTEGER
                                                                  : HR_LANES_NONE;
    }
    if (node->op == HR_FILTER_CALCULATE) {
        hr_lanes a = hr_lanes_of(node->args[0], batch), b = hr_lanes_of(node->args[1], batch);
        return !a || !b                        ? HR_LANES_NONE
               : node->arithmetic == HR_DIVIDE ? HR_LANES_REAL
                                               : HR_MAX(a, b);
    }
    hr_field field = hr_field_of(batch, node->path, node->n_path);
    if (!field.type || field.n_path || hr_is_uint64(field.type))
        return HR_LANES_NONE;
    hr_kind kind = field.type->kind;
    return kind == HR_KIND_FLOAT                         ? HR_LANES_REAL
           : kind == HR_KIND_INT || kind == HR_KIND_UINT ? HR_LANES_INTEGER
                                                         : HR_LANES_NONE;
}

unsigned hr_lane_make_real(hr_lane *lane)
{
    uint64_t spread = 0;
    for (size_t i = 0, count = lane->real ? 0 : lane->count; i < count; i++) {
        spread |= (uint64_t)lane->integers[i] + (uint64_t)EXACT_LIMIT;
        lane->reals[i] = (double)lane->integers[i];
    }
    lane->real = true;
    return spread >> 54 ? HR_LANE_ROUNDED : 0;
}

#define EACH(statement)                                                                            \
    for (size_t i = 0; i < count; i++) {                                                           \
        statement;                                                                                 \
    }                                                                                              \
    break

static bool floor_divide(int64_t x, int64_t y, int64_t *out)
{
    if (y == -1)
        return __builtin_sub_overflow(0, x, out);
    *out = y ? x / y - (x % y && (x < 0) != (y < 0)) : 0;
    return false;
}

static unsigned calculate_integers(hr_arithmetic arithmetic, hr_lane *restrict a,
                                   const hr_lane *restrict b)
{
    int64_t *x = a->integers;
    const int64_t *y = b->integers;
    size_t count = a->count;
    unsigned wrapped = 0;
    switch (arithmetic) {
    case HR_ADD: EACH(wrapped |= __builtin_add_overflow(x[i], y[i], &x[i]) & a->valid[i]);
    case HR_SUBTRACT: EACH(wrapped |= __builtin_sub_overflow(x[i], y[i], &x[i]) & a->valid[i]);
    case HR_MULTIPLY: EACH(wrapped |= __builtin_mul_overflow(x[i], y[i], &x[i]) & a->valid[i]);
    case HR_FLOOR_DIVIDE: EACH(wrapped |= floor_divide(x[i], y[i], &x[i]) & a->valid[i]);
    default: EACH(x[i] = y[i] && y[i] != -1 ? x[i] % y[i] : 0);
    }
    for (size_t i = 0; arithmetic >= HR_DIVIDE && i < count; i++)
        a->valid[i] &= y[i] != 0;
    return wrapped ? HR_LANE_OVERFLOWED : 0;
}

/* By the exponents alone, which any processor adds in vectors. */
static unsigned find_large(const hr_lane *lane)
{
    uint64_t carries = 0;
    for (size_t i = 0; i < lane->count; i++)
        carries |= ((uint64_t)lane->integers[i] >> 52 & 2047) + (2048 - 1023 - 53);
    return carries & 2048 ? HR_LANE_ROUNDED : 0;
}

static unsigned calculate_reals(hr_arithmetic arithmetic, hr_lane *restrict a,
                                const hr_lane *restrict b)
{
    double *x = a->reals;
    const double *y = b->reals;
    size_t count = a->count;
    unsigned flaws = arithmetic == HR_FLOOR_DIVIDE ? find_large(a) : 0;
    switch (arithmetic) {
    case HR_ADD: EACH(x[i] += y[i]);
    case HR_SUBTRACT: EACH(x[i] -= y[i]);
    case HR_MULTIPLY: EACH(x[i] *= y[i]);
    case HR_DIVIDE: EACH(x[i] /= y[i]);
    case HR_FLOOR_DIVIDE: EACH(x[i] = floor(x[i] / y[i]));
    case HR_REMAINDER: EACH(x[i] = fmod(x[i], y[i]));
    }
    for (size_t i = 0; arithmetic >= HR_DIVIDE && i < count; i++)
        a->valid[i] &= y[i] != 0;
    return arithmetic <= HR_MULTIPLY ? find_large(a) : flaws;
}

static void load_literal(hr_lane *lane, const hr_value *value, size_t count)
{
    int64_t bits = value->integer;
    lane->count = count;
    lane->real = value->kind == HR_VALUE_DOUBLE;
    memset(lane->valid, 1, count);
    for (size_t i = 0; i < count; i++)
        lane->integers[i] = bits;
}

unsigned hr_lane_calculate(hr_lane *lane, const hr_filter *node, const hr_batch *batch,
                           int64_t first)
{
    int64_t end = batch->array.length;
    if (node->op == HR_FILTER_LITERAL) {
        load_literal(lane, &node->value, (size_t)HR_MIN(end - first, HR_LANE_ROWS));
        return 0;
    }
    if (node->op == HR_FILTER_COLUMN) {
        hr_field field = hr_field_of(batch, node->path, node->n_path);
        hr_lane_load(lane, field.type, field.array, field.first + first, field.first + end);
        return 0;
    }
    hr_lane other;
    unsigned flaws = hr_lane_calculate(lane, node->args[0], batch, first) |
                     hr_lane_calculate(&other, node->args[1], batch, first);
    for (size_t i = 0, count = lane->count; i < count; i++)
        lane->valid[i] &= other.valid[i];
    if (!lane->real && !other.real && node->arithmetic != HR_DIVIDE)
        return flaws | calculate_integers(node->arithmetic, lane, &other);
    flaws |= hr_lane_make_real(lane) | hr_lane_make_real(&other);
    return flaws | calculate_reals(node->arithmetic, lane, &other);
}
