/* A text with one byte for each code point, so that one vector scan measures any script. ASCII
 * stands for itself, other spaces become ' ', and all else a byte that tells its class. Code points
 * that differ only in case get bytes that differ only in 0x20. */
#ifndef HR_TEXT_OUTLINE_H
#define HR_TEXT_OUTLINE_H

#include "transform/text/masks.h"

enum { HR_OUTLINE_LETTERS = 0x80, HR_OUTLINE_NUMBERS = 0xC0, HR_OUTLINE_SIGNS = 0xD0 };

/* Start from {0}. */
typedef struct hr_outline {
    const uint8_t *data; /* between line feeds, and with a block of spaces after the last */
    size_t length;
    const uint8_t *words; /* a bit for each byte that is \w, with 64 zeros after the last */
    hr_buf memory;
    uint32_t recent[1024]; /* code points met before, each shifted past its byte */
} hr_outline;

/* False when memory is out. */
bool hr_outline_set(hr_outline *outline, hr_bytes text);

#endif
