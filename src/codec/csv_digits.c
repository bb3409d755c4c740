#include "codec/csv_digits.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

/* A cell in each lane. Comparing two of these gives a mask of lanes. */
typedef int64_t lanes __attribute__((vector_size(32)));

AVX2 HR_INLINE lanes shift_left(lanes words, lanes bits)
{
    return (lanes)_mm256_sllv_epi64((__m256i)words, (__m256i)bits);
}

AVX2 HR_INLINE lanes shift_right(lanes words, lanes bits)
{
    return (lanes)_mm256_srlv_epi64((__m256i)words, (__m256i)bits);
}

AVX2 HR_INLINE unsigned bits_of(lanes mask)
{
    return (unsigned)_mm256_movemask_pd((__m256d)mask);
}

/* Takes the first point out of digits that end in the top byte, and counts those after it. */
AVX2 HR_INLINE lanes remove_point(lanes *digits, uint8_t point, lanes *good)
{
    lanes points =
        (lanes)_mm256_cmpeq_epi8((__m256i)*digits, _mm256_set1_epi8((char)(point ^ '0')));
    lanes none = points == 0, lowest = points & -points;
    lanes before = (lowest - 1) & ~none, after = -shift_left(lowest, (lanes){8, 8, 8, 8});
    *digits = (*digits & (after | none)) | shift_left(*digits & before, (lanes){8, 8, 8, 8});
    *good &= none | (after != 0);
    return (lanes)_mm256_sad_epu8((__m256i)after & _mm256_set1_epi8(1), _mm256_setzero_si256());
}

AVX2 HR_INLINE lanes add_digits(lanes digits)
{
    __m256i twos = _mm256_maddubs_epi16((__m256i)digits, _mm256_set1_epi16(10 | 1 << 8));
    __m256i fours = _mm256_madd_epi16(twos, _mm256_set1_epi32(100 | 1 << 16));
    return (lanes)(_mm256_mul_epu32(fours, _mm256_set1_epi64x(10000)) +
                   _mm256_srli_epi64(fours, 32));
}

/* Both sides are exact as doubles, so the quotient is rounded correctly. */
AVX2 HR_INLINE lanes divide(lanes integers, lanes decimals)
{
    const __m256 powers = {1, 1e1f, 1e2f, 1e3f, 1e4f, 1e5f, 1e6f, 1e7f};
    const __m256d bias = _mm256_set1_pd(0x1p52);
    __m256i packed =
        _mm256_permutevar8x32_epi32((__m256i)decimals, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
    __m256d divisors =
        _mm256_cvtps_pd(_mm256_castps256_ps128(_mm256_permutevar8x32_ps(powers, packed)));
    return (lanes)(((__m256d)(integers | (lanes)bias) - bias) / divisors);
}

AVX2 HR_INLINE size_t read_fours(hr_csv_cells cells, uint8_t point, bool reals, uint8_t *values,
                                 uint8_t *nulls, size_t slot, bool *has_nulls)
{
    size_t row = 0;
    for (; row + 4 <= cells.count; row += 4, slot += 4) {
        lanes bounds, words;
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++) {
            const uint32_t *ends = cells.ends + cells.rows[row + i];
            bounds[i] = hr_load_i64(ends);
            words[i] = hr_load_i64(cells.text + (ends[0] + 1));
        }
        lanes sizes = ((lanes)_mm256_srli_epi64((__m256i)bounds, 32) - bounds - 1) & UINT32_MAX;
        lanes empty = sizes == 0, negative = (words & 0xFF) == '-', good = sizes < 9;
        words = shift_right(words, negative & 8);
        sizes += negative;
        lanes zero = (words & 0xFF) == '0', more = sizes > 1;
        good &= (sizes > 0) &
                ~(zero & (reals ? more & ((words & 0xFF00) != point << 8) : more | negative));
        lanes digits = shift_left(words ^ (int64_t)HR_EACH_BYTE('0'), 64 - (sizes << 3));
        lanes decimals = reals ? remove_point(&digits, point, &good) : (lanes){0};
        good &= (lanes)_mm256_subs_epu8((__m256i)digits, _mm256_set1_epi8(9)) == 0;
        if (bits_of(good | empty) != 0xF)
            break;
        lanes numbers = add_digits(digits);
        numbers = reals ? divide(numbers, decimals) | (negative & INT64_MIN)
                        : (numbers ^ negative) - negative;
        memcpy(values + slot * sizeof(int64_t), &numbers, sizeof numbers);
        unsigned missing = bits_of(empty) << slot % 8;
        nulls[slot / 8] |= (uint8_t)missing;
        nulls[(slot + 3) / 8] |= (uint8_t)(missing >> 8);
        *has_nulls |= missing != 0;
    }
    return row;
}

AVX2 static size_t read_avx2(hr_csv_cells cells, uint8_t point, void *values, uint8_t *nulls,
                             size_t slot, bool *has_nulls)
{
    bool any = false;
    size_t count = point ? read_fours(cells, point, true, values, nulls, slot, &any)
                         : read_fours(cells, point, false, values, nulls, slot, &any);
    *has_nulls |= any;
    return count;
}
#endif

size_t hr_csv_short_numbers(hr_csv_cells cells, uint8_t point, void *values, uint8_t *nulls,
                            size_t slot, bool *has_nulls)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return read_avx2(cells, point, values, nulls, slot, has_nulls);
#endif
    (void)cells, (void)point, (void)values, (void)nulls, (void)slot, (void)has_nulls;
    return 0;
}
