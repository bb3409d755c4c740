/* Digits, many at a time. */
#ifndef HR_CSV_DIGITS_H
#define HR_CSV_DIGITS_H

#include "base/calendar.h"

#define HR_EACH_BYTE(byte) (0x0101010101010101u * (uint8_t)(byte))

/* The top bit of the first byte that is no digit is the lowest that is set. */
HR_INLINE uint64_t hr_not_digits(uint64_t word)
{
    word ^= HR_EACH_BYTE('0');
    return (word | (word + HR_EACH_BYTE(0x76))) & HR_EACH_BYTE(0x80);
}

/* From 1 to 8 digits, in the low bytes of `word`. */
HR_INLINE bool hr_eight_digits(uint64_t word, size_t count, uint64_t *out)
{
    bool digits = !(hr_not_digits(word) << (64 - 8 * count));
    word = (word ^ HR_EACH_BYTE('0')) << (64 - 8 * count);
    word = (word * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FFu;
    word = (word * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFFu;
    *out = word * (1 + ((uint64_t)10000 << 32)) >> 32;
    return digits;
}

/* A fraction of up to 17 digits: a quotient that is nearly right, and its remainder in integers.
 * False unless that shows the nearest double, and that this is within half of the last digit. */
HR_INLINE bool hr_divide_exactly(uint64_t digits, int places, double *out)
{
    const uint64_t leading_one = (uint64_t)1 << 52;
    int first = HR_MIN(places, 18);
    if (digits >= (uint64_t)hr_power_of_ten[17] || places < 0 || places > 22)
        return false;
    int64_t tens = hr_power_of_ten[first], more = hr_power_of_ten[places - first];
    double near = (double)(int64_t)digits / ((double)tens * (double)more);
    uint64_t bits = hr_load_u64(&near), fraction = bits & (leading_one - 1);
    int shift = 1075 - (int)(bits >> 52) - places;
    /* Beside a power of two, the steps between doubles are uneven. */
    if (shift < 0 || shift > 61 || fraction - 2 > leading_one - 5)
        return false;
    /* In these units, a last digit is 2^shift. What overflows is the same on both sides. */
    int64_t step = (tens >> first) * (more >> (places - first));
    int64_t rest = (int64_t)((digits << shift) - (leading_one | fraction) * (uint64_t)step);
    int64_t correction = (2 * rest > step) - (2 * rest < -step);
    *out = hr_load_f64(&(uint64_t){bits + (uint64_t)correction});
    return 2 * llabs(rest - correction * step) < HR_MIN(step, (int64_t)1 << shift);
}

/* One column of some rows: a cell lies after ends[rows[i]], up to the next of `ends`. */
typedef struct hr_csv_cells {
    const uint8_t *text;
    const uint32_t *ends, *rows;
    size_t count;
} hr_csv_cells;

/* Reads cells four at a time, for as long as each is empty or a number of at most 8 characters
 * after its sign: as doubles with this `point`, or as integers if that is 0. Empty cells are 0, and
 * set bits of `nulls` from `slot` on. Returns how many it read, which is none without AVX2. */
size_t hr_csv_short_numbers(hr_csv_cells cells, uint8_t point, void *values, uint8_t *nulls,
                            size_t slot, bool *has_nulls);

#endif
