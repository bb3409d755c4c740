/* Named time zones, from the system's database. libc has them only through the TZ variable, which
 * threads share. */
#ifndef HR_SEARCH_ZONES_H
#define HR_SEARCH_ZONES_H

#include "base/base.h"

/* The zones met so far. Start from {0}. */
typedef struct hr_search_zones {
    struct hr_search_zone *known;
    size_t count;
} hr_search_zones;

/* The seconds east of UTC when the clocks of "Europe/Paris" show `local`. As in Java, a time that
 * they skip or repeat has the offset from before the change. False for an unknown zone. */
bool hr_search_zone_offset(hr_search_zones *zones, hr_bytes name, int64_t local, int64_t *offset);
void hr_search_zones_clear(hr_search_zones *zones);

#endif
