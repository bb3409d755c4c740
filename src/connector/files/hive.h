/* Hive partitions: folders named "column=value". */
#ifndef HR_HIVE_H
#define HR_HIVE_H

#include "column/value.h"
#include "plugin/store.h"

/* A new object with the value, a string or null, of each column that the folders of `path` name. */
hr_status hr_hive_parse(json_t **out, const char *path, hr_error *err);
/* Appends one folder's name, which is never hidden and holds no slash. */
hr_status hr_hive_name(hr_buf *out, const char *column, const hr_value *value, hr_error *err);

#endif
