/* The byte searches under the JSON code. SSE2 is part of x86-64, so it needs no dispatch. */
#ifndef HR_JSON_SCAN_H
#define HR_JSON_SCAN_H

#include "base/base.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define HR_SCAN_BYTES 32

HR_INLINE bool hr_is_special(uint8_t byte)
{
    return byte == '"' || byte == '\\' || byte < ' ';
}

/* A bit for each of HR_SCAN_BYTES bytes that ends the plain part of a string. */
static inline uint32_t hr_scan_special_portable(const uint8_t *at)
{
    uint32_t found = 0;
    for (int i = 0; i < HR_SCAN_BYTES; i++)
        found |= (uint32_t)hr_is_special(at[i]) << i;
    return found;
}

/* A bit for each byte that is `byte`, once the bits of `ignored` are set in it. */
static inline uint32_t hr_scan_byte_portable(const uint8_t *at, uint8_t byte, uint8_t ignored)
{
    uint32_t found = 0;
    for (int i = 0; i < HR_SCAN_BYTES; i++)
        found |= (uint32_t)((at[i] | ignored) == byte) << i;
    return found;
}

#ifdef __SSE2__
HR_INLINE uint32_t hr_scan_special(const uint8_t *at)
{
    uint32_t found = 0;
    for (int half = 0; half < HR_SCAN_BYTES; half += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(at + half));
        __m128i control = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(' ' - 1)), bytes);
        found |= (uint32_t)_mm_movemask_epi8(control | _mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')) |
                                             _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')))
                 << half;
    }
    return found;
}

HR_INLINE uint32_t hr_scan_byte(const uint8_t *at, uint8_t byte, uint8_t ignored)
{
    uint32_t found = 0;
    for (int half = 0; half < HR_SCAN_BYTES; half += 16) {
        __m128i bytes =
            _mm_loadu_si128((const __m128i *)(at + half)) | _mm_set1_epi8((char)ignored);
        found |= (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)byte)))
                 << half;
    }
    return found;
}
#else
#define hr_scan_special hr_scan_special_portable
#define hr_scan_byte hr_scan_byte_portable
#endif

#endif
