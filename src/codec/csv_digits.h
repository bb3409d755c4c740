/* Digits, many at a time. */
#ifndef HR_CSV_DIGITS_H
#define HR_CSV_DIGITS_H

#include "base/base.h"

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
