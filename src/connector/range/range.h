/* Rows that count up from 0. */
#ifndef HR_RANGE_SOURCE_H
#define HR_RANGE_SOURCE_H

#include <headrace.h>

extern const hr_source_ops hr_range_source;

#endif
