/* A date field's `format`: named formats, Java patterns and epoch numbers, joined by "||". */
#ifndef HR_SEARCH_DATES_H
#define HR_SEARCH_DATES_H

#include "base/calendar.h"

#define HR_SEARCH_DEFAULT_FORMAT "strict_date_optional_time||epoch_millis"

/* For one thread at a time. */
typedef struct hr_search_dates hr_search_dates;

/* NULL when memory is out. An alternative that is not understood is no error: it and those after it
 * read nothing, so that no value is taken for another date than the server's. */
hr_search_dates *hr_search_dates_new(const char *format);
void hr_search_dates_free(hr_search_dates *dates);

/* `text` is a string's characters or a number's digits. Gives what hr_parse_timestamp does. */
bool hr_search_dates_parse(hr_search_dates *dates, hr_bytes text, int64_t *ticks, int *scale);
/* Appends a JSON string that this format reads as exactly that time. False, with nothing appended,
 * when none of its alternatives can say it. */
bool hr_search_dates_print(hr_search_dates *dates, int64_t ticks, int scale, hr_buf *out);

#endif
