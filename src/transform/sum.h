/* Sums that come out the same, to the bit, in whatever order and parts they are added.
 *
 * The line of powers of two is cut into fixed bins of 60 bits. A sum keeps one integer for the
 * highest bin that any of its values reached and one for the bin below, with no carry between them.
 * What a value has further down is dropped, and it is the same bits whenever that happens. */
#ifndef HR_SUM_H
#define HR_SUM_H

#include <math.h>

#include "column/value.h"

#define HR_BIN_BITS 60
#define HR_UNIT_BIN 17 /* the bin whose lowest bit is worth 1 */
#define HR_SUM_LIMBS 5 /* any number of any decimals */

enum { HR_MET_NULL = 1, HR_MET_INFINITY = 2, HR_MET_MINUS_INFINITY = 4 }; /* a NaN is both */

typedef __int128 hr_digits __attribute__((aligned(8)));

/* Start from {0}. A sum takes either decimals, or integers and doubles. */
typedef struct hr_sum {
    int64_t count;
    uint16_t met, bin;
    int32_t scale; /* of decimals */
    union {
        struct {
            hr_digits high, low;
        };
        uint64_t limbs[HR_SUM_LIMBS]; /* of decimals, in two's complement */
    };
} hr_sum;

/* Not after a double. */
HR_INLINE void hr_sum_add_integer(hr_sum *sum, __int128 value)
{
    sum->count++;
    sum->high += value;
    sum->bin |= value ? HR_UNIT_BIN : 0;
}

/* For a value that is not finite, or is past the sum's bin. */
void hr_sum_add_outlier(hr_sum *sum, double value);

HR_INLINE void hr_sum_add_double(hr_sum *sum, double value)
{
    uint64_t inverse_unit = (uint64_t)(1023 + HR_BIN_BITS * (HR_UNIT_BIN - sum->bin)) << 52;
    double units = value * hr_load_f64(&inverse_unit);
    if (HR_UNLIKELY(!(fabs(units) < 0x1p60))) {
        hr_sum_add_outlier(sum, value);
        return;
    }
    int64_t whole = (int64_t)units;
    sum->count++;
    sum->high += whole;
    sum->low += (int64_t)((units - (double)whole) * 0x1p60);
}

/* `bytes` are two's complement, at most 32. */
void hr_sum_add_decimal(hr_sum *sum, hr_bytes bytes, int scale);
void hr_sum_merge(hr_sum *sum, const hr_sum *other, bool decimal);

/* The sum divided by `divisor`, which may be finite although the sum is not. */
double hr_sum_as_double(const hr_sum *sum, double divisor);
/* Borrows from the sum. False if it is past 256 bits. */
bool hr_sum_as_decimal(const hr_sum *sum, hr_value *out);

/* A standard deviation takes three sums: of the values, their squares, and what those lost. */
#define HR_SPREAD_SUMS 3
void hr_spread_add(hr_sum *sums, double value);
double hr_spread_deviation(const hr_sum *sums, int64_t ddof);

#endif
