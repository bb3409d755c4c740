/* A date format, compiled: what dates_compile.c gives to dates_parse.c and dates_print.c. */
#ifndef HR_SEARCH_DATES_PATTERN_H
#define HR_SEARCH_DATES_PATTERN_H

#include "connector/elasticsearch/dates.h"
#include "connector/elasticsearch/zones.h"

typedef enum hr_date_part {
    /* Numbers. */
    HR_DATE_YEAR,
    HR_DATE_WEEK_YEAR,
    HR_DATE_MONTH,
    HR_DATE_DAY,
    HR_DATE_DAY_OF_YEAR,
    HR_DATE_WEEK,
    HR_DATE_WEEKDAY, /* Monday is 1 */
    HR_DATE_HOUR,
    HR_DATE_HALF_DAY, /* AM is 1 */
    HR_DATE_MINUTE,
    HR_DATE_SECOND,
    HR_DATE_NANOSECOND,
    HR_DATE_NUMBERS,

    HR_DATE_ZONE,
    HR_DATE_LITERAL,
    HR_DATE_OPTIONAL, /* the `span` steps after it match as a whole, or are passed over */
} hr_date_part;

typedef struct hr_date_step {
    hr_date_part part;
    char letter;         /* as in the pattern; or the literal */
    uint8_t count;       /* how often the pattern repeats it */
    uint8_t least, most; /* digits */
    size_t reserved;     /* digits to leave for the numbers that follow with nothing between */
    size_t span;
    const char *const *names; /* of the values from 1 on, when it is a word */
} hr_date_step;

typedef struct hr_date_pattern {
    hr_date_step *steps; /* NULL for a count since the epoch */
    size_t n_steps;
    int epoch_scale;
    bool iso; /* it reads all that hr_parse_timestamp does, if that has a 'T' */
} hr_date_pattern;

struct hr_search_dates {
    hr_date_pattern *patterns;
    size_t n_patterns;
    hr_search_zones zones;
    hr_buf printed;
};

static inline int64_t hr_date_weekday(int64_t days)
{
    return (days % 7 + 10) % 7 + 1;
}

/* The Monday that starts a year's first ISO week. */
static inline int64_t hr_date_first_week(int64_t year)
{
    int64_t fourth = hr_days_from_date(year, 1, 4);
    return fourth - hr_date_weekday(fourth) + 1;
}

#endif
