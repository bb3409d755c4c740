/* Finds where JSON documents end without parsing them, so that a file can be cut into blocks. */
#ifndef HR_JSON_SPLIT_H
#define HR_JSON_SPLIT_H

#include "base/base.h"

/* `text` starts outside any document and is padded as a block is. Returns the length of the longest
 * prefix that ends with a whole top-level object or array; 0 if there is none yet. Stops at a
 * bracket that closes nothing, the end of an enclosing array, and sets *closed to its offset;
 * otherwise *closed is SIZE_MAX. */
size_t hr_json_whole_values(hr_bytes text, size_t *closed);
size_t hr_count_newlines(hr_bytes text);

#endif
