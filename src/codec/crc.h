/* CRC-32C, the Castagnoli checksum. */
#ifndef HR_CRC_H
#define HR_CRC_H

#include "base/base.h"

uint32_t hr_crc32c(const uint8_t *data, size_t size);
/* The twin that hr_crc32c must match. */
uint32_t hr_crc32c_portable(const uint8_t *data, size_t size);

#endif
