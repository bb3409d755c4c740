/* Classes of 64 bytes at a time, as one bit for each, in the compiler's portable vectors. */
#ifndef HR_TEXT_MASKS_H
#define HR_TEXT_MASKS_H

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/base.h"

#define HR_MASK_BYTES 64

typedef uint8_t hr_vector __attribute__((vector_size(16)));
typedef int8_t hr_matches __attribute__((vector_size(16))); /* each 0 or -1 */

HR_DEFINE_LOAD(hr_load_vector, hr_vector)

HR_INLINE uint64_t hr_match_bits(hr_matches matches)
{
#ifdef __SSE2__
    return (uint64_t)_mm_movemask_epi8((__m128i)matches);
#else
    uint64_t halves[2];
    memcpy(halves, &matches, sizeof halves);
    for (int i = 0; i < 2; i++)
        halves[i] = (halves[i] & 0x8080808080808080) * 0x0002040810204081 >> 56;
    return halves[0] | halves[1] << 8;
#endif
}

HR_INLINE hr_matches hr_between(hr_vector bytes, uint8_t low, uint8_t high)
{
    return (hr_vector)(bytes - low) <= (uint8_t)(high - low);
}

/* The ASCII members of HR_CHAR_SPACE, HR_CHAR_ALPHA and HR_CHAR_PUNCTUATION. */
HR_INLINE hr_matches hr_spaces(hr_vector bytes)
{
    return hr_between(bytes, '\t', '\r') | hr_between(bytes, 0x1C, ' ');
}

HR_INLINE hr_matches hr_letters(hr_vector bytes)
{
    return hr_between(bytes | 0x20, 'a', 'z');
}

HR_INLINE hr_matches hr_punctuation(hr_vector bytes)
{
    return hr_between(bytes, '!', '~') & ~hr_letters(bytes) & ~hr_between(bytes, '0', '9');
}

/* The bits of the 64 bytes at `block` that pass `test`, which may use `bytes` and their place `at`.
 */
#define HR_MASK(block, test)                                                                       \
    __extension__({                                                                                \
        uint64_t hr_mask = 0;                                                                      \
        for (int hr_part = 0; hr_part < HR_MASK_BYTES; hr_part += 16) {                            \
            const uint8_t *at = (block) + hr_part;                                                 \
            hr_vector bytes = hr_load_vector(at);                                                  \
            hr_mask |= hr_match_bits(test) << hr_part;                                             \
        }                                                                                          \
        hr_mask;                                                                                   \
    })

/* Takes the lowest bit off a mask that has one, and gives its place. */
HR_INLINE size_t hr_mask_take(uint64_t *mask)
{
    size_t place = (size_t)__builtin_ctzll(*mask);
    *mask &= *mask - 1;
    return place;
}

#endif
