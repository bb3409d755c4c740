/* Times as ISO 8601 text. A time is a count of ticks; `scale` is its digits after the second. */
#ifndef HR_CALENDAR_H
#define HR_CALENDAR_H

#include "base/base.h"

#define HR_SECONDS_PER_DAY 86400
/* Room for anything printed here. */
#define HR_TIME_SIZE 48

extern const int64_t hr_power_of_ten[19];

/* False when the ticks would overflow or lose a digit. */
bool hr_rescale(int64_t *ticks, int from, int to);

static inline int64_t hr_floor_divide(int64_t a, int64_t positive)
{
    return a / positive - (a % positive < 0);
}

int64_t hr_days_from_date(int64_t year, int month, int day);

/* These return the length, write no NUL and no zone, and leave out a fraction's trailing zeros in
 * groups of three. */
size_t hr_print_date(char *out, int64_t days);
size_t hr_print_time(char *out, int64_t ticks, int scale);
size_t hr_print_timestamp(char *out, int64_t ticks, int scale);
size_t hr_print_duration(char *out, int64_t ticks, int scale);

/* These give the smallest of the scales 3, 6 and 9 that keeps every digit. A timestamp is a date,
 * with or without a time and an offset; no offset means UTC. */
bool hr_parse_timestamp(hr_bytes text, int64_t *ticks, int *scale);
bool hr_parse_time(hr_bytes text, int64_t *ticks, int *scale);
bool hr_parse_duration(hr_bytes text, int64_t *ticks, int *scale);

#endif
