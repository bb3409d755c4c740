/* C's way to std::from_chars and std::to_chars: exact, shortest, and deaf to the locale. */
#ifndef HR_NUMBER_H
#define HR_NUMBER_H

#include <headrace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Room for any number. */
#define HR_NUMBER_SIZE 32

/* These are true when all of `text` is one number in range. */
bool hr_parse_double(hr_bytes text, double *out);
bool hr_parse_int64(hr_bytes text, int64_t *out);
bool hr_parse_uint64(hr_bytes text, uint64_t *out);

/* These return the length, and write no NUL. */
size_t hr_print_double(char *out, double value);
size_t hr_print_float(char *out, float value);
size_t hr_print_int64(char *out, int64_t value);
size_t hr_print_uint64(char *out, uint64_t value);

#ifdef __cplusplus
}
#endif

#endif
