#include "transform/sum.h"

#define BIN_SIZE ((__int128)1 << HR_BIN_BITS)
#define MET_NAN (HR_MET_INFINITY | HR_MET_MINUS_INFINITY)

static void raise_bin(hr_sum *sum, int bin)
{
    if (bin <= sum->bin)
        return;
    sum->low = bin == sum->bin + 1 ? sum->high : 0;
    sum->high = 0;
    sum->bin = (uint16_t)bin;
}

void hr_sum_add_outlier(hr_sum *sum, double value)
{
    if (isfinite(value)) {
        int exponent = (int)(hr_load_u64(&value) >> 52 & 2047) - 1023;
        raise_bin(sum, (exponent + HR_BIN_BITS * HR_UNIT_BIN) / HR_BIN_BITS);
        hr_sum_add_double(sum, value);
        return;
    }
    sum->count++;
    sum->met |= isnan(value) ? MET_NAN : value > 0 ? HR_MET_INFINITY : HR_MET_MINUS_INFINITY;
}

/* The lattice joins two decimals only if one type holds both, so this cannot overflow. */
static void raise_scale(hr_sum *sum, int scale)
{
    for (; sum->scale < scale; sum->scale++) {
        unsigned __int128 carry = 0;
        for (size_t i = 0; i < HR_SUM_LIMBS; i++, carry >>= 64)
            sum->limbs[i] = (uint64_t)(carry += (unsigned __int128)sum->limbs[i] * 10);
    }
}

void hr_sum_merge(hr_sum *sum, const hr_sum *other, bool decimal)
{
    hr_sum part = *other;
    sum->met |= part.met;
    if (!part.count)
        return;
    if (decimal) {
        sum->scale = sum->count ? sum->scale : part.scale;
        raise_scale(sum, part.scale);
        raise_scale(&part, sum->scale);
        unsigned __int128 carry = 0;
        for (size_t i = 0; i < HR_SUM_LIMBS; i++, carry >>= 64)
            sum->limbs[i] = (uint64_t)(carry += (unsigned __int128)sum->limbs[i] + part.limbs[i]);
    } else {
        raise_bin(sum, part.bin);
        raise_bin(&part, sum->bin);
        sum->high += part.high;
        sum->low += part.low;
    }
    sum->count += part.count;
}

void hr_sum_add_decimal(hr_sum *sum, hr_bytes bytes, int scale)
{
    hr_sum part = {.count = 1, .scale = scale};
    memset(part.limbs, bytes.data[bytes.size - 1] & 0x80 ? 0xFF : 0, sizeof part.limbs);
    memcpy(part.limbs, bytes.data, bytes.size);
    hr_sum_merge(sum, &part, true);
}

bool hr_sum_as_decimal(const hr_sum *sum, hr_value *out)
{
    *out = (hr_value){
        .kind = HR_VALUE_DECIMAL, .scale = sum->scale, .bytes = {(const uint8_t *)sum->limbs, 32}};
    return sum->limbs[4] == (sum->limbs[3] >> 63 ? UINT64_MAX : 0);
}

/* (head + tail) * 2^exponent, where the head is the nearest double. */
typedef struct rounded {
    double head, tail;
    int exponent;
} rounded;

static rounded round_sum(const hr_sum *sum)
{
    __int128 low = sum->low & (BIN_SIZE - 1), units = sum->high + (sum->low - low) / BIN_SIZE;
    int exponent = HR_BIN_BITS * (sum->bin - HR_UNIT_BIN), shift = HR_BIN_BITS;
    while (shift && (units < 0 ? -units : units) >> (125 - shift))
        shift--;
    /* Bits that find no room count as one, so that they still break a tie. */
    int cut = HR_BIN_BITS - shift;
    units = units * ((__int128)1 << shift) + (low >> cut | (low >> cut << cut != low));
    double head = (double)units;
    return (rounded){head, (double)(units - (__int128)head), exponent - shift};
}

double hr_sum_as_double(const hr_sum *sum, double divisor)
{
    int met = sum->met & MET_NAN;
    if (met)
        return met == MET_NAN ? (double)NAN : met == HR_MET_INFINITY ? HUGE_VAL : -HUGE_VAL;
    rounded total = round_sum(sum);
    return ldexp(total.head / divisor, total.exponent);
}

void hr_spread_add(hr_sum *sums, double value)
{
    double square = value * value;
    hr_sum_add_double(&sums[0], value);
    hr_sum_add_double(&sums[1], square);
    hr_sum_add_double(&sums[2], fma(value, value, -square));
}

static rounded unscaled(const hr_sum *sum)
{
    rounded total = round_sum(sum);
    return (rounded){ldexp(total.head, total.exponent), ldexp(total.tail, total.exponent), 0};
}

/* The two terms of squares - total * mean nearly cancel, so each is carried in two doubles. */
double hr_spread_deviation(const hr_sum *sums, int64_t ddof)
{
    if (sums[0].count <= ddof || (sums[0].met | sums[1].met) & MET_NAN)
        return (double)NAN;
    double count = (double)sums[0].count;
    rounded total = unscaled(&sums[0]), squares = unscaled(&sums[1]);
    double mean = total.head / count;
    double mean_tail = (fma(-mean, count, total.head) + total.tail) / count;
    double tails =
        squares.tail + unscaled(&sums[2]).head - total.head * mean_tail - total.tail * mean;
    double spread = fma(-total.head, mean, squares.head) + tails;
    /* Below this, it is what the tails themselves have lost. */
    return spread <= ldexp(squares.head, -102) ? 0 : sqrt(spread / (count - (double)ddof));
}
