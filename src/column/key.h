/* Rows as strings of bytes that compare, with memcmp, as the rows do.
 *
 * Equal values give equal bytes, whatever their width or layout; -0.0 is 0.0, and all NaNs are one.
 * NaN comes after every number and null after all else, in either direction. No key starts
 * another. Two batches' keys compare only if their columns are of the same kinds. */
#ifndef HR_KEY_H
#define HR_KEY_H

#include "column/batch.h"

typedef struct hr_key_column {
    const char *name;
    bool descending;
} hr_key_column;

/* Start from {0}. Eight bytes after the last key are readable. */
typedef struct hr_keys {
    hr_buf bytes;
    hr_buf starts; /* a uint32_t for each row, and one more; unused if `width` is set */
    size_t width;  /* of every key, or 0 */
} hr_keys;

/* Replaces the content of `keys`. A column that the batch lacks is an HR_USAGE error. */
hr_status hr_keys_make(hr_keys *keys, const hr_batch *batch, const hr_key_column *columns,
                       size_t n_columns, hr_error *err);
void hr_keys_clear(hr_keys *keys);

HR_INLINE hr_bytes hr_key_at(const hr_keys *keys, size_t row)
{
    if (keys->width)
        return (hr_bytes){keys->bytes.data + row * keys->width, keys->width};
    const uint32_t *starts = (const uint32_t *)keys->starts.data + row;
    return (hr_bytes){keys->bytes.data + starts[0], starts[1] - starts[0]};
}

static inline int hr_key_compare(hr_bytes a, hr_bytes b)
{
    return memcmp(a.data, b.data, HR_MIN(a.size, b.size));
}

#endif
