/* Numbers and bytes as text, whatever the locale. Nothing here writes a NUL. */
#ifndef HR_TEXT_H
#define HR_TEXT_H

#include "base/base.h"
#include "base/number.h"

/* `out` takes 2 * size characters. */
void hr_hex_encode(char *out, const uint8_t *bytes, size_t size);
/* Fills `out` from exactly 2 * size hex characters. */
bool hr_hex_decode(uint8_t *out, size_t size, hr_bytes text);
void hr_base64_encode(hr_buf *out, hr_bytes bytes);
bool hr_base64_decode(hr_buf *out, hr_bytes text);

#endif
