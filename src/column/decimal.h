/* Arrow's decimals and BSON's, as text: the one form in which both are exact. */
#ifndef HR_DECIMAL_H
#define HR_DECIMAL_H

#include "column/type.h"

/* Room for any text printed here. */
#define HR_DECIMAL_SIZE 168

/* `bytes` are two's complement, at most 32. These return the length. */
size_t hr_decimal_print(char *out, hr_bytes bytes, int scale);
size_t hr_decimal128_print(char *out, const uint8_t raw[16]);

/* These are false unless `text` is a number that the target holds exactly. */
bool hr_decimal_parse(uint8_t *out, const hr_type *type, hr_bytes text);
bool hr_decimal128_parse(uint8_t raw[16], hr_bytes text);

#endif
